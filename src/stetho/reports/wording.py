"""Findings in plain words, in the European Respiratory Society's terms.

A quiet detector never means "normal" or "healthy", so those words are not used.
"""

from collections import Counter
from statistics import median

from stetho.analysis.classify import Prediction
from stetho.analysis.events import Event
from stetho.analysis.quality import REASONS
from stetho.analysis.result import Analysis
from stetho.pipeline.decision import DOUBTS

DISCLAIMER = "stetho is research software, not a medical device."


def headline(analysis: Analysis) -> str:
    if not analysis.quality.usable:
        return f"Unusable recording ({'; '.join(analysis.quality.reasons)})"
    found = [f"{label}s" for label, finding in analysis.findings.items() if finding.present]
    return f"{' and '.join(found) or 'no crackles or wheezes'} detected".capitalize()


def details(analysis: Analysis) -> dict[str, str]:
    """A line for each finding, for breathing and for quality, by its title."""
    lines = {f"{label}s".capitalize(): _finding(analysis, label) for label in analysis.findings}
    lines |= {"Breathing": _breathing(analysis), "Quality": _quality(analysis)}
    return lines | ({"Prediction": answer(analysis.prediction)} if analysis.prediction else {})


def answer(found: Prediction) -> str:
    if found.label is None:
        return f"can't tell: {DOUBTS[found.doubt]}"
    return f"{found.label} (probability {chance(found.probabilities[found.label])})"


def clock(seconds: float) -> str:
    """As 12.3 s, or from a minute on as 1:02.3."""
    minutes, rest = divmod(round(seconds, 1), 60)
    return f"{minutes:.0f}:{rest:04.1f}" if minutes else f"{rest:.1f} s"


def chance(probability: float) -> str:
    """To two places, and never rounded to a certainty."""
    return f"{min(max(probability, 0.01), 0.99):.2f}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def measures(analysis: Analysis, event: Event) -> str:
    """As "350 Hz, 20% of the breath", or "about 6 crackles"."""
    if event.crackles:
        return f"about {count(event.crackles, 'crackle')}"
    share = analysis.breath_share(event)
    return f"{event.pitch_hz} Hz" + ("" if share is None else f", {share:.0%} of the breath")


def _finding(analysis: Analysis, label: str) -> str:
    finding = analysis.findings[label]
    if finding.present is None:
        return "not assessed"
    likelihood = f"probability {chance(finding.probability)}"
    if not finding.present:
        return f"not detected ({likelihood})"
    events = [event for event in analysis.events if event.label == label]
    total = clock(sum(event.length for event in events))
    parts = Counter(filter(None, map(analysis.phase_of, events))).most_common(1)
    where = "".join(f", mostly in {part}" for part, number in parts if 2 * number > len(events))
    where += _usual(analysis, label)
    return f"{count(len(events), 'event')}, {total} in all{where} ({likelihood})"


def _usual(analysis: Analysis, label: str) -> str:
    """A wheeze's pitch, or the crackles in a breath."""
    if label == "wheeze":
        return f", at about {round(analysis.wheeze_pitch_hz or 0, -1):.0f} Hz"
    counts = [breath.crackles for breath in analysis.breaths if breath.crackles]
    where = f"{len(counts)} of {count(len(analysis.breaths), 'breath')}"
    return f"; in {where}, about {median(counts):.0f} in each" if counts else ""


def _breathing(analysis: Analysis) -> str:
    if not analysis.quality.usable:
        return "not assessed"
    if analysis.respiratory_rate_bpm is None:
        return "the rate cannot be told"
    rate = f"{analysis.respiratory_rate_bpm:.0f} breaths a minute"
    if not (phases := analysis.phases):
        return rate
    return f"{rate}; I:E {'about ' * (phases.source == 'sound')}1:{1 / phases.ratio:.1f}"


def _quality(analysis: Analysis) -> str:
    quality = analysis.quality
    if not quality.usable:
        return "unusable; record again, for at least 15 s, with the chestpiece held still"
    lost: Counter[str] = Counter()
    for span in quality.spoiled:
        lost[span.label] += round(10 * span.length)
    parts = [f"{clock(tenths / 10)} of {REASONS[cause]}" for cause, tenths in lost.most_common()]
    return f"usable; left out {', '.join(parts)}" if parts else "usable"
