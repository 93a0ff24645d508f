"""`stetho serve` and `stetho export`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import stetho
from stetho.cli.options import Jobs, Json


def serve(
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = 8000,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="0.0.0.0 lets anyone on the network use it.")
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A name to answer to. Repeatable.")
    ] = None,
    certificate: Annotated[
        Path | None, Option(metavar="FILE", help="For HTTPS, which a remote microphone needs.")
    ] = None,
    key: Annotated[
        Path | None, Option(metavar="FILE", help="The private key, if not in that file.")
    ] = None,
    model: Annotated[str, Option(metavar="NAME_OR_DIR", help="As for analyze.")] = "detector",
    max_megabytes: Annotated[int, Option(min=1, metavar="N", help="Of an upload.")] = 200,
    max_minutes: Annotated[float, Option(min=0.1, metavar="N", help="Of a recording.")] = 30,
    jobs: Jobs = None,
) -> None:
    """Serve a page for dropping or making recordings, and an HTTP API."""
    from stetho.api.arguments import extra

    with extra("serve"):
        from stetho.server.app import create_app
        from stetho.server.listen import listen
        from stetho.server.uploads import Limits

        limits = Limits(max_megabytes, max_minutes)
        app = create_app(model=model, limits=limits, names=[host, *(allow_host or [])], jobs=jobs)
    listen(app, host, port, certificate, key)


def export(
    model: Annotated[str, Argument(help="A bundled model, or one from `stetho train`.")],
    out: Annotated[
        Path | None, Option(metavar="FILE.onnx", help="Or a folder. Default: NAME.onnx, here.")
    ] = None,
    int8: Annotated[bool, Option("--int8", help="Eight-bit weights and activations.")] = False,
    data: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="Recordings that set int8's ranges and measure its loss."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write one ONNX file from waveform to probabilities, with a test vector."""
    facts = stetho.export(model, out=out, int8=int8, data=data or ())
    if as_json:
        print(json.dumps(facts))
        return
    test = facts["test"]
    print(
        *facts["files"],
        f"Weights: {test['weight_bytes'] / 1e6:.2f} MB.",
        f"For {test['input_shape'][1] / facts['sample_rate']:g} s at {facts['sample_rate']:,} Hz: "
        f"{test['multiply_adds'] / 1e6:,.0f} million multiply-adds, "
        f"in {test['working_bytes'] / 1e6:.2f} MB of working memory.",
        sep="\n",
    )
    if loss := facts.get("int8"):
        print(
            f"On {loss['examples']} {loss['measured_on']}, int8 moves a probability by "
            f"{loss['mean_error']:.4f} on average and {loss['greatest_error']:.3f} at most, "
            f"and {loss['same_decisions']:.1%} of the answers for whole examples stay the same."
        )
