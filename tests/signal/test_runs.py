import re

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stetho.signal.runs import find_runs


@given(st.text("01"), st.integers(0, 3), st.integers(1, 4))
def test_runs_are_what_a_regular_expression_finds(text, bridge, shortest):
    matches = re.finditer(f"1(0{{0,{bridge}}}1)*", text)
    expected = [slice(*match.span()) for match in matches if len(match[0]) >= shortest]
    mask = np.array([digit == "1" for digit in text], bool)
    assert find_runs(mask, bridge=bridge, shortest=shortest) == expected
