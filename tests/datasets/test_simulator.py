import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import signal, stats

from stetho import simulate


def during(span, values, rate=8000):
    return values[max(0, round(span.start_s * rate) + 1) : max(0, round(span.end_s * rate) - 1)]


def test_flow_follows_the_phases_at_the_asked_rate():
    simulation = simulate(duration_s=60, rate_bpm=20)
    for phase in simulation.phases:
        assert np.all((during(phase, simulation.flow) > 0) == (phase.label == "inspiration"))
    assert np.sum(np.diff((simulation.flow > 0).astype(int)) == 1) == pytest.approx(20, abs=1)
    assert during(simulation.breaths[3], simulation.flow).mean() == pytest.approx(0, abs=1e-3)


def test_wheezes_are_tonal_and_crackles_are_impulsive():
    simulation = simulate(crackles=1, wheezes=1, heart_db=-40)
    samples = simulation.recording.samples[0]
    tonality, kurtosis = ({"crackle": [], "wheeze": []} for _ in range(2))
    for event in simulation.events:
        power = signal.spectrogram(during(event, samples), nperseg=512)[2]
        tonality[event.label].append(np.median(power.max(axis=0) / power.sum(axis=0)))
        kurtosis[event.label].append(stats.kurtosis(during(event, samples)))
    assert min(tonality["wheeze"]) > max(tonality["crackle"])
    assert min(kurtosis["crackle"]) > max(1, *kurtosis["wheeze"])


def test_channels_differ_and_a_seed_repeats():
    samples = simulate(duration_s=3, channels=14, sample_rate=9600).recording.samples
    assert samples.shape == (14, 28800)
    assert np.corrcoef(samples)[0, 1] < 0.9
    assert_array_equal(
        samples, simulate(duration_s=3, channels=14, sample_rate=9600).recording.samples
    )
