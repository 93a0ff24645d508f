"""The one shape that every source of labelled recordings has."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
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

SOUND_LABELS = ("normal", "crackle", "wheeze", "both")

Row = Mapping[str, object]


@dataclass(frozen=True)
class Source:
    """Who made a dataset, and on what terms it may be used."""

    name: str
    title: str
    citation: str = ""
    terms: str = ""
    published_recordings: int | None = None

    @property
    def is_public(self) -> bool:
        return self.published_recordings is not None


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
            _table(recordings, RECORDING_COLUMNS).assign(dataset=source.name),
            _table(events, EVENT_COLUMNS).sort_values(["recording", "start_s"], ignore_index=True),
            (source,),
        )

    @classmethod
    def combine(cls, datasets: Sequence[Self], *, separate_cohorts: bool = False) -> Self:
        """Pool datasets, prefixing ids with the dataset's name: two may have a patient 101.

        Manifests may list the same patients, so their ids stay, unless they are `separate_cohorts`.
        """
        if len(datasets) == 1:
            return datasets[0]
        recordings, events, sources = [], [], {}
        for number, dataset in enumerate(datasets, start=1):
            source, table = dataset.sources[0], dataset.recordings
            if source.name in sources and not source.is_public:
                source = replace(source, name=f"{source.name}-{number}")
            sources[source.name] = source
            prefix = f"{source.name}/"
            patient = (
                prefix + table.patient if source.is_public or separate_cohorts else table.patient
            )
            recordings.append(
                table.assign(
                    dataset=source.name, recording=prefix + table.recording, patient=patient
                )
            )
            events.append(dataset.events.assign(recording=prefix + dataset.events.recording))
        return cls(
            pd.concat(recordings).drop_duplicates("recording", ignore_index=True),
            pd.concat(events).drop_duplicates(ignore_index=True),
            tuple(sources.values()),
        )

    def __repr__(self) -> str:
        return (
            f"<Dataset {' + '.join(source.title for source in self.sources)}: "
            f"{len(self.recordings)} recordings, {self.recordings.patient.nunique()} patients, "
            f"{len(self.events)} events>"
        )


def sound_label(*, crackle: bool, wheeze: bool) -> str:
    """Name a combination of findings."""
    return SOUND_LABELS[crackle + 2 * wheeze]


def findings_in(label: str) -> dict[str, bool]:
    """The findings that a lower-case label names. Rhonchi and stridor count as wheezes."""
    affirmed = re.sub(r"\b(no|non|not|without)\b.*", "", label)
    return {
        "crackle": bool(re.search("crackle|crep|both", affirmed)),
        "wheeze": bool(re.search("wheez|rhonch|stridor|both", affirmed)),
    }


def _table(rows: Iterable[Row], columns: dict[str, str]) -> pd.DataFrame:
    table = pd.DataFrame(list(rows))
    extra = [column for column in table.columns if column not in columns]
    return table.reindex(columns=[*columns, *extra]).astype(columns)
