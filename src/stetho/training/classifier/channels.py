"""Recordings with several channels: in one file, or in one file for each site."""

import pandas as pd

from stetho.audio.take import flow_channel
from stetho.cache import fingerprint
from stetho.datasets.tables import to_header, to_label
from stetho.datasets.takes import CONTENT, PATHS, takes_of
from stetho.errors import InputError
from stetho.pipeline.tasks import Task
from stetho.training.exclusions import Exclusions

_UNSYNCHRONISED = {"respiratory-tr": "RespiratoryDatabase@TR"}
_SLACK_S = 0.01


def with_channels(recordings: pd.DataFrame, task: Task, exclusions: Exclusions) -> pd.DataFrame:
    """A row for each take, with its `channel_count` of sound. All must have the same."""
    flows = [flow_channel(take.flow) is not None for take in takes_of(recordings)]
    table = recordings.assign(channel_count=recordings.channel_count - flows)
    if not task.is_multichannel:
        return table.assign(channel_count=1)
    groups = table.reindex(columns=[to_header(task.together)]).iloc[:, 0]
    if task.sites or groups.notna().any():
        table = _joined(table, groups, task, exclusions)
    counts = table.groupby("channel_count").recording.first()
    if len(counts) > 1:
        (few, one), (many, other) = list(counts.items())[:2]
        raise InputError(
            f"The channel counts are mixed: {one} has {few:g}, and {other} has {many:g}. "
            "Choose common ones with task.sites, or set task.channels=mix."
        )
    return table


def _joined(
    table: pd.DataFrame, groups: pd.Series, task: Task, exclusions: Exclusions
) -> pd.DataFrame:
    for name in set(table.dataset) & set(_UNSYNCHRONISED):
        raise InputError(
            f"{_UNSYNCHRONISED[name]}'s sites are not synchronised, so they cannot be channels. "
            "Leave task.sites and task.together out: a patient's predictions are pooled."
        )
    if groups.isna().all():
        raise InputError(
            f"task.sites needs a column {task.together} that says which files were recorded at "
            "the same time. Files that are not synchronised cannot be channels."
        )
    table = table.assign(
        site=table.site.map(to_label, na_action="ignore"),
        moment=table.patient + "/" + groups.astype("string").fillna(table.recording),
    )
    if sites := list(map(to_label, task.sites)):
        table = table[table.site.isin(sites)]
        lacking = table.groupby("moment").site.transform("nunique") < len(sites)
        table = exclusions.drop(table, lacking, "recordings", "not recorded at all of task.sites")
        if table.empty:
            raise InputError(f"Nothing was recorded at {', '.join(task.sites)} at the same time.")
    table = _agreed(table, to_header(task.labels), exclusions)
    if (twice := table.duplicated(["moment", "site"])).any():
        raise InputError(
            f"{table.recording[twice].iloc[0]}: each of the files that were recorded together "
            "needs a site of its own."
        )
    order = table.site.map(sites.index) if sites else table.site
    moments = table.loc[order.sort_values(kind="stable").index].groupby("moment")
    if (apart := moments.duration_s.max() - moments.duration_s.min() > _SLACK_S).any():
        raise InputError(
            f"{moments.recording.first()[apart].iloc[0]}: the files that are grouped with it "
            "differ in duration. They are not synchronised, and cannot be channels."
        )
    found = moments.agg(
        paths=("path", list),
        channel_count=("channel_count", "sum"),
        content=("digest", lambda digests: fingerprint(*digests)[:16]),
        site=("site", lambda names: " + ".join(names.dropna())),
    )
    if moments.size().nunique() == 1 and moments.size().iloc[0] > 1 and found.site.nunique() > 1:
        raise InputError(
            f"The sites are mixed: {found.site.iloc[0]}, but also "
            f"{found.site.unique()[1]}. Choose common ones with task.sites."
        )
    found = found.rename(columns={"paths": PATHS, "content": CONTENT})
    first = moments.head(1).sort_index()
    return first.assign(**{str(name): first.moment.map(own) for name, own in found.items()})


def _agreed(table: pd.DataFrame, column: str, exclusions: Exclusions) -> pd.DataFrame:
    """With one label for all the files of a moment. A finding at any site counts."""
    if column == "events":
        raise InputError("Each site has its own events. Take the label from a column: task.labels.")
    moments = table.groupby("moment")
    if table[column].dtype == "boolean":
        return table.assign(label=table.label.mask(moments[column].transform("any"), column))
    disputed = moments.label.transform("nunique") > 1
    return exclusions.drop(table, disputed, "recordings", "its sites' labels differ")
