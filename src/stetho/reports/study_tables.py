"""The tables of a study: each protocol's figures beside the published ones."""

from collections.abc import Iterator, Mapping, Sequence

from stetho.experiments.results import Results
from stetho.experiments.study import Study, StudyTable
from stetho.reports.tables import Table, by_row

Row = tuple[Sequence[object], Mapping[str, object]]


def study_tables(study: Study, runs: Mapping[str, Mapping[str, Results]]) -> list[Table]:
    """`runs` has the results by protocol and variation."""
    tables = []
    for table in study.tables or [StudyTable(title="Results", rows=tuple(study.variations))]:
        rows = [row for name in table.rows for row in _rows(study, table, name, runs)]
        tables.append(
            by_row(
                table.title,
                ["variation", "split"],
                rows,
                None if table.per_class else table.metrics,
            )
        )
    return tables


def study_warnings(runs: Sequence[Results]) -> Iterator[str]:
    """Each warning once, with the protocols that it concerns, or with its one run."""
    for warning in dict.fromkeys(warning for results in runs for warning in results.warnings):
        setups = [results.setup for results in runs if warning in results.warnings]
        protocols = ", ".join(dict.fromkeys(setup.protocol for setup in setups))
        yield f"{protocols}{'/' + setups[0].name if len(setups) == 1 else ''}: {warning}"


def split_title(results: Results) -> str:
    return results.setup.protocol + (" (shares patients)" if results.shares_patients else "")


def _rows(
    study: Study, table: StudyTable, name: str, runs: Mapping[str, Mapping[str, Results]]
) -> Iterator[Row]:
    title = study.variations[name].title
    if name in table.published:
        yield [title, "published"], {str(key): x for key, x in table.published[name].items()}
    for results in (own[name] for own in runs.values()):
        split = split_title(results)
        if table.per_class:
            found = {label: own.get(table.per_class) for label, own in results.per_class.items()}
            yield [title, split], {label: x and x.value for label, x in found.items()}
        elif table.per_fold:
            yield from (
                ([title, f"{split}, fold {fold.fold}"], fold.metrics) for fold in results.folds
            )
            for part in "mean", "sd":
                yield (
                    [title, f"{split}, {part}"],
                    {k: getattr(x, part) for k, x in results.over_folds.items()},
                )
        else:
            yield [title, split], results.metrics
