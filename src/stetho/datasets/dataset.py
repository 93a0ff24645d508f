"""The one shape that every source of labelled recordings has."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd

RECORDING_COLUMNS = {
    "recording": "string",
    "dataset": "string",
    "path": "string",
    "patient": "string",
    "device": "string",
    "site": "string",
    "age": "float64",
    "sex": "string",
    "diagnosis": "string",
    "label": "string",
    "crackle": "boolean",
    "wheeze": "boolean",
    "poor_quality": "boolean",
    "split": "string",
}
EVENT_COLUMNS = {
    "recording": "string",
    "start_s": "float64",
    "end_s": "float64",
    "label": "string",
    "crackle": "bool",
    "wheeze": "bool",
    "cycle": "bool",
}

Row = Mapping[str, object]


@dataclass(frozen=True)
class Source:
    """Who made a dataset, and on what terms it may be used."""

    name: str
    title: str
    citation: str
    terms: str
    published_recordings: int


@dataclass(frozen=True, eq=False)
class Dataset:
    """Two tables, joined on `recording`. What a source does not say is missing, never guessed.

    `recordings` has one row for each file, with at least `RECORDING_COLUMNS`. `events` has one
    row for each annotated stretch; `cycle` is true where it is a whole breath, in a recording
    whose breaths are all annotated.
    """

    recordings: pd.DataFrame
    events: pd.DataFrame
    sources: tuple[Source, ...]

    @classmethod
    def from_rows(cls, source: Source, recordings: Iterable[Row], events: Iterable[Row]) -> Self:
        return cls(
            _table(recordings, RECORDING_COLUMNS).fillna({"dataset": source.name}),
            _table(events, EVENT_COLUMNS).sort_values(["recording", "start_s"], ignore_index=True),
            (source,),
        )

    @classmethod
    def combine(cls, datasets: Sequence[Self]) -> Self:
        """Pool datasets, prefixing ids with the dataset's name: two may have a patient 101."""
        recordings, events = [], []
        for dataset in datasets:
            prefix = f"{dataset.sources[0].name}/"
            table = dataset.recordings
            recordings.append(
                table.assign(recording=prefix + table.recording, patient=prefix + table.patient)
            )
            events.append(dataset.events.assign(recording=prefix + dataset.events.recording))
        return cls(
            pd.concat(recordings, ignore_index=True),
            pd.concat(events, ignore_index=True),
            tuple(source for dataset in datasets for source in dataset.sources),
        )

    def __repr__(self) -> str:
        return (
            f"<Dataset {' + '.join(source.title for source in self.sources)}: "
            f"{len(self.recordings)} recordings, {self.recordings.patient.nunique()} patients, "
            f"{len(self.events)} events>"
        )


def sound_label(*, crackle: bool, wheeze: bool) -> str:
    """Name a combination of findings."""
    return ("normal", "crackle", "wheeze", "both")[crackle + 2 * wheeze]


def _table(rows: Iterable[Row], columns: dict[str, str]) -> pd.DataFrame:
    table = pd.DataFrame(list(rows))
    extra = [column for column in table.columns if column not in columns]
    return table.reindex(columns=[*columns, *extra]).astype(columns)
