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

    notes: tuple[str, ...] = ()
    """What a reader of results on it must know."""

    @classmethod
    def from_rows(cls, source: Source, recordings: Iterable[Row], events: Iterable[Row]) -> Self:
        """A manifest may name several datasets in its `dataset` column."""
        table = _table(recordings, RECORDING_COLUMNS).fillna({"dataset": source.name})
        return cls(
            table,
            _table(events, EVENT_COLUMNS).sort_values(["recording", "start_s"], ignore_index=True),
            tuple(
                source if name == source.name else Source(name, name)
                for name in table.dataset.unique()
            ),
        )

    @classmethod
    def combine(cls, datasets: Sequence[Self], *, separate_cohorts: bool = False) -> Self:
        """Pool datasets, prefixing ids with the dataset's name: two may have a patient 101.

        Manifests may list the same patients, so their ids stay, unless they are `separate_cohorts`.
        """
        if len(datasets) == 1:
            return datasets[0]
        tables, events, sources = [], [], {}
        for number, dataset in enumerate(datasets, start=1):
            names = {}
            for source in dataset.sources:
                taken = source.name in sources and not source.is_public
                name = names[source.name] = f"{source.name}-{number}" if taken else source.name
                sources[name] = replace(source, name=name)
            prefix = f"{next(iter(names.values()))}/"
            table = dataset.recordings
            tables.append(
                table.assign(
                    dataset=table.dataset.replace(names), recording=prefix + table.recording
                )
            )
            events.append(dataset.events.assign(recording=prefix + dataset.events.recording))
        table = pd.concat(tables).drop_duplicates("recording", ignore_index=True)

        public = table.dataset.map(lambda name: sources[name].is_public).astype(bool)
        same = table[~public].groupby(plain_ids(table.patient[~public]))
        shared = (same.dataset.nunique() > 1).sum() if separate_cohorts else 0
        table.loc[~public, "patient"] = same.patient.transform("first")
        table["patient"] = table.patient.mask(
            public | separate_cohorts, table.dataset + "/" + table.patient
        )
        notes = [f"{shared} patient ids are in two cohorts, and are taken for different people."]
        every = pd.concat(events).drop_duplicates(ignore_index=True)
        return cls(table, every, tuple(sources.values()), tuple(notes if shared else ()))

    def __repr__(self) -> str:
        return (
            f"<Dataset {' + '.join(source.title for source in self.sources)}: "
            f"{len(self.recordings)} recordings, {self.recordings.patient.nunique()} patients, "
            f"{len(self.events)} events>"
        )


def plain_ids(patients: pd.Series) -> pd.Series:
    """Without what typing and spreadsheets change: case, and the zeros of 007 and 7.0."""
    return (
        patients.astype("string")
        .str.lower()
        .str.replace(r"^0*(\d+?)(?:[.,]0+)?$", r"\1", regex=True)
    )


def sound_label(*, crackle: bool, wheeze: bool) -> str:
    """Name a combination of findings."""
    return SOUND_LABELS[crackle + 2 * wheeze]


def findings_in(label: str) -> dict[str, bool]:
    """The findings that a lower-case label names. Rhonchi and stridor count as wheezes."""
    affirmed = re.sub(r"\b(no|non|not|without)\b.*", "", label)
    return {
        "crackle": bool(re.search(r"crackle|crep|\brales?\b|both", affirmed)),
        "wheeze": bool(re.search("wheez|rhonch|stridor|both", affirmed)),
    }


def _table(rows: Iterable[Row], columns: dict[str, str]) -> pd.DataFrame:
    table = pd.DataFrame(list(rows))
    extra = [column for column in table.columns if column not in columns]
    return table.reindex(columns=[*columns, *extra]).astype(columns)
