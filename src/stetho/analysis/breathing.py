"""Breaths and respiratory rate, from the frame score that rises as each breath begins."""

from stetho.analysis.track import Track
from stetho.arrays import Mask
from stetho.audio.labels import Span


def find_breaths(track: Track, clear: Mask) -> tuple[list[Span], float | None]:
    return [], None
