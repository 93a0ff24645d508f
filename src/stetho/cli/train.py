"""`stetho train`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import stetho


def train(
    recipe: Annotated[str, Argument(help="A bundled recipe, such as detector, or a TOML file.")],
    data: Annotated[
        list[Path], Option(metavar="DATA...", help="The folders of one or more public datasets.")
    ],
    out: Annotated[Path, Option(metavar="MODEL_DIR", help="A new folder for the model.")],
    more_data: Annotated[list[Path] | None, Argument(hidden=True, metavar="")] = None,
    profile: Annotated[str, Option(metavar="P", help="smoke, standard or full.")] = "standard",
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a recipe's value.")
    ] = None,
    note: Annotated[
        str, Option(metavar="TEXT", help="A remark on the data, shown beside the results.")
    ] = "",
) -> None:
    """Fit a recipe and save the model. Run it again to resume."""
    from stetho.pipeline.recipe_files import parse_override
    from stetho.pipeline.saved import CARD

    stetho.train(
        recipe,
        data=[*data, *(more_data or [])],
        out=out,
        profile=profile,
        overrides=dict(map(parse_override, overrides or [])),
        note=note,
    )
    print((out / CARD).read_text(encoding="utf-8"))
    print(f"Saved. To use it: stetho analyze FILE --model {out}", file=sys.stderr)
