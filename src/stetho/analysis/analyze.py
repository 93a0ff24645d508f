"""From sound to an Analysis."""

from stetho.analysis.breathing import find_breaths
from stetho.analysis.channels import Mix, choose_mix
from stetho.analysis.events import find_events
from stetho.analysis.quality import find_spoiled, judge_quality
from stetho.analysis.result import Analysis, Finding
from stetho.analysis.track import Track, listen
from stetho.audio.recording import Audio
from stetho.pipeline.predictor import Predictor
from stetho.pipeline.saved import Description


def analyze_audio(
    audio: Audio, predictor: Predictor, *, file: str | None = None, channel: int | None = None
) -> Analysis:
    mix = choose_mix(audio, channel, file or "samples")
    return interpret(listen(audio, mix, predictor), mix, predictor.description, file)


def interpret(track: Track, mix: Mix, model: Description, file: str | None) -> Analysis:
    """Apply a model's calibration and thresholds to its frame scores."""
    clear, spoiled = find_spoiled(track)
    quality = judge_quality(track, clear, spoiled, model.calibration.poor, mix.notes)
    findings, events = {}, []
    for label, calibration in model.calibration.findings.items():
        probability, found = find_events(track, label, clear, calibration)
        findings[label] = Finding(probability, bool(found) if quality.usable else None)
        events += found if quality.usable else []
    breaths, rate = find_breaths(track, clear) if quality.usable else ([], None)
    return Analysis(
        file=file,
        quality=quality,
        findings=findings,
        events=tuple(sorted(events, key=lambda event: event.start_s)),
        breaths=tuple(breaths),
        respiratory_rate_bpm=rate,
        model=model,
        track=track,
        clear=clear,
        mix=mix,
    )
