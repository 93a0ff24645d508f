"""What each breath holds of the events."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from stetho.analysis.events import Event
from stetho.audio.labels import Span


@dataclass(frozen=True)
class Breath(Span):
    crackles: int = 0
    """About how many, in the crackle events whose middle lies in it."""
    wheeze_share: float = 0
    """Of its time."""

    def to_dict(self) -> dict[str, Any]:
        held = {"crackles": self.crackles, "wheeze_share": round(self.wheeze_share, 2)}
        return self.times() | held


def with_events(breaths: Sequence[Span], events: Sequence[Event]) -> tuple[Breath, ...]:
    """`breaths` are in order of time."""
    crackles, wheezing_s = [0] * len(breaths), [0.0] * len(breaths)
    for event in events:
        if event.crackles and (own := breath_at(breaths, event.at(0.5))) is not None:
            crackles[own] += event.crackles
        if event.label == "wheeze":
            for at in range(
                max(0, _latest(breaths, event.start_s)), _latest(breaths, event.end_s) + 1
            ):
                wheezing_s[at] += breaths[at].overlap(event)
    return tuple(
        Breath(span.start_s, span.end_s, span.label, count, seconds / (span.length or 1))
        for span, count, seconds in zip(breaths, crackles, wheezing_s, strict=True)
    )


def breath_at(breaths: Sequence[Span], time_s: float) -> int | None:
    """The number of the breath that is going on, if any."""
    latest = _latest(breaths, time_s)
    return latest if latest >= 0 and time_s < breaths[latest].end_s else None


def _latest(breaths: Sequence[Span], time_s: float) -> int:
    return bisect_right(breaths, time_s, key=lambda breath: breath.start_s) - 1
