"""`stetho separate` and `stetho simulate`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import stetho


def separate(
    file: Annotated[Path, Argument(help="An audio file.")],
    out: Annotated[Path, Option(metavar="DIR", help="For STEM.lung.wav and STEM.heart.wav.")],
    method: Annotated[
        str, Option(metavar="NAME_OR_DIR", help="mask, nmf, or a separator from `stetho train`.")
    ] = "mask",
    replace: Annotated[bool, Option("--replace", help="Write over those files.")] = False,
) -> None:
    """Split a recording into its lung sound and its heart sound."""
    print(*stetho.separate_file(file, out=out, method=method, replace=replace), sep="\n")


def simulate(
    out: Annotated[Path, Option(metavar="DIR", help="A new folder.")] = Path("stetho-cohort"),
    subjects: Annotated[int, Option(metavar="N", help="Two in five are in the class copd.")] = 50,
    recordings: Annotated[int, Option(metavar="N", help="Of each subject.")] = 1,
    channels: Annotated[int, Option(metavar="N", help="Of sound. Airflow is one more.")] = 14,
    sample_rate: Annotated[int, Option(metavar="HZ")] = 9600,
    seconds: Annotated[float, Option(metavar="S")] = 15.0,
    difference: Annotated[
        str, Option(metavar="WHERE", help="Between the classes: a sub-phase, channels, or none.")
    ] = "mid-expiration",
    strength: Annotated[float, Option(metavar="X", help="Of that difference.")] = 1.0,
    seed: Annotated[int, Option(metavar="N")] = 0,
) -> None:
    """Write a simulated cohort with airflow, and its manifest."""
    manifest = stetho.simulate_cohort(
        out,
        subjects=subjects,
        recordings=recordings,
        channels=channels,
        sample_rate=sample_rate,
        seconds=seconds,
        difference=difference.lower().replace("-", " ").replace("_", " "),
        strength=strength,
        seed=seed,
    )
    print("Simulated sound, not patients. The classes are only names.", file=sys.stderr)
    print(manifest)
