import numpy as np
import pytest
from numpy.testing import assert_allclose

from stetho.signal.filters import highpass, moving_average


@pytest.mark.parametrize(("hz", "gain"), [(20, 0), (59, 0), (100, 0.5), (141, 1), (1500, 1)])
def test_the_highpass_has_its_stated_response_and_no_delay(hz, gain):
    tone = np.sin(2 * np.pi * hz * np.arange(4001) / 4000)
    assert_allclose(highpass(tone, 4000, cutoff_hz=100)[200:-200], gain * tone[200:-200], atol=2e-3)


def test_an_offset_and_a_drift_leave_no_click_at_the_ends():
    assert_allclose(highpass(np.linspace(0.3, 0.9, 1000), 4000, cutoff_hz=100), 0, atol=1e-5)


def test_a_moving_average_is_centred():
    assert_allclose(moving_average(np.array([0, 0, 3.0, 0, 6]), 3), [0, 1, 1, 3, 4])
