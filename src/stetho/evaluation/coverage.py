"""Accuracy against the share of recordings that a model answers."""

import pandas as pd

from stetho.evaluation.estimate import Estimate
from stetho.evaluation.intervals import estimates
from stetho.evaluation.predictions import by_level, standing_of
from stetho.evaluation.scores import resample
from stetho.settings import Settings

_METRICS = ["accuracy", "balanced_accuracy"]
_SHARES = (1.0, 0.8, 0.6, 0.4, 0.2)


class Coverage(Settings):
    answered: str
    """Which ones."""
    share: float
    metrics: dict[str, Estimate]


def coverage(predictions: pd.DataFrame) -> list[Coverage]:
    """Answering only the surest; and, if the table has a `doubt`, all but the doubted."""
    table = by_level(predictions).get("recording", predictions)
    sureness = pd.Series(standing_of(table).max(axis=1), table.index)
    rank = sureness.groupby(table.seed).rank(ascending=False, method="first", pct=True)
    choices = {f"the surest {x:.0%}" if x < 1 else "all": rank <= x for x in _SHARES}
    if "doubt" in table:
        choices["the usable"] = table.doubt != "unusable"
        choices["the usable and familiar"] = ~table.doubt.isin(["unusable", "unfamiliar"])
        choices["as the model does"] = table.doubt == ""
    rows = []
    for name, chosen in choices.items():
        found = estimates(resample(table[chosen], ranking=False)) if chosen.any() else {}
        metrics = {key: found[key] for key in _METRICS if key in found}
        rows.append(Coverage(answered=name, share=chosen.mean(), metrics=metrics))
    return rows
