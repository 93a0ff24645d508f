import librosa
import numpy as np
from numpy.testing import assert_allclose

from stetho.features import log_mel, mel_power, mfcc


def test_mel_power_is_librosas(wheezing):
    samples = wheezing.recording.samples[0]
    expected = librosa.feature.melspectrogram(
        y=np.pad(samples, 96, "reflect"),
        **{"sr": 8000, "n_fft": 256, "hop_length": 64, "center": False},
        **{"n_mels": 40, "fmin": 100, "fmax": 3000, "htk": True, "norm": None},
    )
    power = mel_power(samples, 8000, window=256, hop=64, bands=40, low_hz=100, high_hz=3000)
    assert_allclose(power.T, expected, rtol=1e-3)


def test_mfccs_are_librosas(wheezing):
    decibels = log_mel(wheezing.recording.samples[0], 8000)
    assert_allclose(mfcc(decibels).T, librosa.feature.mfcc(S=decibels.T, n_mfcc=20), atol=1e-3)
