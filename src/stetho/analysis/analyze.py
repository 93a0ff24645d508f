"""From sound to an Analysis."""

from dataclasses import replace

from stetho.analysis.breathing import find_breaths
from stetho.analysis.channels import Mix, choose_mix
from stetho.analysis.classify import classify
from stetho.analysis.events import find_events
from stetho.analysis.quality import find_spoiled, judge_quality
from stetho.analysis.result import Analysis, Finding
from stetho.analysis.track import Track, listen
from stetho.audio.recording import Audio
from stetho.errors import InputError
from stetho.pipeline.predictor import FramePredictor, WindowPredictor, bundled_detector
from stetho.pipeline.saved import DetectorDescription, Needs


def analyze_audio(
    audio: Audio,
    predictor: FramePredictor | WindowPredictor,
    *,
    file: str | None = None,
    channel: int | None = None,
) -> Analysis:
    """A detector gives the findings. A classifier adds its prediction to the bundled detector's."""
    _check_needs(audio, predictor.description.needs, file or "samples")
    mix = choose_mix(audio, channel, file or "samples")
    detector = predictor if isinstance(predictor, FramePredictor) else bundled_detector()
    analysis = interpret(listen(audio, mix, detector), mix, detector.description, file)
    if isinstance(predictor, FramePredictor):
        return analysis
    found = classify(audio, mix, analysis.track, analysis.clear, analysis.quality.usable, predictor)
    return replace(analysis, prediction=found)


def interpret(track: Track, mix: Mix, model: DetectorDescription, file: str | None) -> Analysis:
    """Apply a detector's calibration and thresholds to its frame scores."""
    clear, spoiled = find_spoiled(track)
    quality = judge_quality(track, clear, spoiled, model.calibration.poor, mix.notes)
    findings, events = {}, []
    for label in model.calibration.findings:
        probability, found = find_events(track, label, clear, model.calibration)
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
        prediction=None,
        model=model,
        track=track,
        clear=clear,
        mix=mix,
    )


def _check_needs(audio: Audio, needs: Needs, name: str) -> None:
    if audio.channels < needs.channels:
        raise InputError(
            f"{name}: the model needs {needs.channels} channels, and this has {audio.channels}."
        )
    if needs.flow:
        raise InputError(f"{name}: the model needs airflow, and this recording has none.")
