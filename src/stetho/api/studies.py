"""Reproducing a paper's tables."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stetho.api.arguments import PathLike, train_extra
from stetho.api.research import Data, surveyed
from stetho.evaluation.protocols import check_protocol
from stetho.reports.tables import Table

if TYPE_CHECKING:
    from stetho.experiments.results import Results


@dataclass(frozen=True)
class Reproduction:
    name: str
    description: str
    runs: dict[str, dict[str, "Results"]]
    """By protocol, then by variation."""
    tables: list[Table]

    def to_dict(self) -> dict[str, Any]:
        """The content of `study.json`."""
        from stetho.reports.study_tables import study_warnings

        every = [results for own in self.runs.values() for results in own.values()]
        first = every[0].setup
        return {
            "name": self.name,
            "description": self.description,
            "profile": first.profile,
            "data": list(first.data),
            "warnings": list(study_warnings(every)),
            "metrics": {
                protocol: {
                    name: r.model_dump(include={"metrics"})["metrics"] for name, r in own.items()
                }
                for protocol, own in self.runs.items()
            },
        }


@train_extra()
def reproduce(
    study: PathLike,
    *,
    data: Data,
    protocols: Sequence[str] = (),
    profile: str = "standard",
    overrides: Mapping[str, object] | None = None,
    out: PathLike | None = None,
    jobs: int | None = None,
) -> Reproduction:
    """Run each variation of a study under each protocol; by default, the study's own.

    With `out`, the tables and a report are written there, and each run to `PROTOCOL/VARIATION`.
    """
    from stetho.experiments.runner import run_recipe
    from stetho.experiments.study import plan_study, setups_of
    from stetho.jobs import progress
    from stetho.reports.run_folder import check_free_for_study, write_run, write_study
    from stetho.reports.run_tables import baseline_table, gain_tables
    from stetho.reports.study_tables import split_title, study_tables

    plan = plan_study(os.fspath(study), profile=profile, overrides=overrides or {})
    protocols = [check_protocol(protocol) for protocol in protocols or plan.study.protocols]
    cohorts = {
        apart: surveyed(data, jobs, apart) for apart in {p == "cross-dataset" for p in protocols}
    }
    datasets = {protocol: cohorts[protocol == "cross-dataset"] for protocol in protocols}
    setups = setups_of(plan, datasets)
    if out is not None:
        check_free_for_study(Path(out), setups)

    runs: dict[str, dict[str, Results]] = {protocol: {} for protocol in protocols}
    appendix: dict[str, Table] = {}
    for setup in progress(setups, "Runs", total=len(setups)):
        run = run_recipe(plan.recipes[setup.name], datasets[setup.protocol], setup, jobs=jobs)
        # Of each kind, the first variation that has one.
        for table in baseline_table(run.results), *gain_tables(run.gain):
            title = f"{table.title}: {split_title(run.results)}"
            appendix.setdefault(title, replace(table, title=title))
        runs[setup.protocol][setup.name] = run.results
        if out is not None:
            write_run(Path(out, setup.protocol, setup.name), run)
    done = Reproduction(
        plan.name,
        plan.study.description,
        runs,
        [*study_tables(plan.study, runs), *appendix.values()],
    )
    if out is not None:
        write_study(Path(out), done.to_dict(), done.tables)
    return done
