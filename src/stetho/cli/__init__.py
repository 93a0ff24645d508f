"""The `stetho` command: parse, call the library, print."""

import io
import os
import sys
from typing import Annotated

import typer

import stetho
from stetho.cli import analyze, deploy, research, signals
from stetho.errors import StethoError, UsageError

_INTERRUPTED = 130

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(analyze.analyze, analyze.demo, signals.separate, signals.simulate),
    *(research.audit, research.evaluate, research.train),
    *(research.reproduce, research.score, research.compare, research.features, research.recipes),
    *(deploy.serve, deploy.export),
):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"stetho {stetho.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Find crackles, wheezes and breaths in stethoscope recordings, and evaluate classifiers."""


def main() -> None:
    # Each core takes recordings of its own; BLAS threads on top of that would only compete.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="stetho")
    except SystemExit as stop:
        if stop.code == _INTERRUPTED:
            # A fit in another thread could take hours to end, and Python would wait for it.
            os._exit(_INTERRUPTED)
        raise
    except StethoError as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        place = error.filename2 or error.filename or "stetho"
        sys.exit(f"{place}: {error.strerror or error}.")
