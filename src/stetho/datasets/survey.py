"""What only a dataset's audio can tell."""

import hashlib
from dataclasses import replace

import pandas as pd

from stetho.audio.decode import open_audio
from stetho.datasets.dataset import Dataset
from stetho.errors import InputError
from stetho.jobs import run_jobs
from stetho.progress import progress


def survey(dataset: Dataset, *, jobs: int | None = None) -> Dataset:
    """Add each file's `digest`, `duration_s` and `channel_count`, or why it is `unreadable`."""
    table = dataset.recordings
    rows = progress(run_jobs(_measure, list(table.path), jobs=jobs), "Reading", total=len(table))
    types = {
        "digest": "string",
        "duration_s": "float64",
        "channel_count": "Int64",
        "unreadable": "string",
    }
    found = pd.DataFrame(list(rows), table.index, list(types)).astype(types)
    # An annotation may run a little past the end, but not twice as far.
    ends = dataset.events.groupby("recording").end_s.max()
    if (late := table.recording.map(ends) > 2 * found.duration_s + 1).any():
        raise InputError(
            f"{table.path[late].iloc[0]}: its events go far past its end. Give times in seconds."
        )
    return replace(dataset, recordings=table.assign(**{name: found[name] for name in types}))


def _measure(path: str) -> tuple[str | None, float | None, int | None, str | None]:
    """The digest hashes the samples, so copies in any lossless container share it."""
    digest, length = hashlib.sha256(), 0
    try:
        audio = open_audio(path)
        for block in audio.blocks():
            digest.update(block.T.tobytes())
            length += block.shape[1]
    except InputError as error:
        return None, None, None, str(error)
    return digest.hexdigest()[:16], length / audio.sample_rate, audio.channels, None
