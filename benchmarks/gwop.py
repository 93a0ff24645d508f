"""Time GWOP beside vectorised NumPy, and measure its error against it."""

from itertools import permutations
from math import factorial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from timing import best_of, print_table

import stetho
from stetho.features import gwop, gwop_windows
from stetho.features.ordinal import DELAYS, DIMS, Q

PATTERNS = {dim: np.array(list(permutations(range(dim)))) for dim in DIMS}


def numpy_gwop(window):
    """One window, with no Python loop over vectors or patterns."""
    x, exponents, features = window.astype(float), np.array(Q)[:, None] / 2, []
    for dim in DIMS:
        digits = dim ** np.arange(dim)[::-1]
        ranks = np.zeros(dim**dim, int)
        ranks[PATTERNS[dim] @ digits] = np.arange(factorial(dim))
        for delay in DELAYS:
            vectors = sliding_window_view(x, (dim - 1) * delay + 1)[:, ::delay]
            patterns = ranks[vectors.argsort(axis=1, kind="stable") @ digits]
            variance = (vectors - vectors[:, :1]).var(axis=1)
            moving = variance > 0
            weights = np.exp(exponents * np.log(np.where(moving, variance, 1))) * moving
            weights[Q.index(0)] = 1
            sums = np.stack([np.bincount(patterns, row, factorial(dim)) for row in weights])
            features.append((sums / sums.sum(axis=1, keepdims=True)).ravel())
    return np.concatenate(features)


def main():
    sound = stetho.simulate(duration_s=600, crackles=0.3, wheezes=0.3).recording.samples[0]
    sound = np.round(sound * 2000) / 32768  # As quiet as real recordings, so that samples tie.
    starts = np.arange(0, len(sound) - 7999, 4000)
    noise = np.random.default_rng(0).normal(size=8000)
    cases = {
        "one 1 s window": (sound, starts[:1]),
        "one 1 s window of white noise": (noise, starts[:1]),
        "15 s, windows overlapping by half": (sound, starts[:29]),
    }
    rows = []
    for name, (x, own) in cases.items():
        ours = lambda x=x, own=own: gwop_windows(x, own, 8000)  # noqa: E731
        theirs = lambda x=x, own=own: [numpy_gwop(x[at : at + 8000]) for at in own]  # noqa: E731
        error = np.abs(ours() - theirs()).max()
        fast, slow = best_of(ours, 200), best_of(theirs, 5)
        rows.append(
            [
                name,
                f"{1e3 * fast:.2f} ms",
                f"{1e3 * slow:.1f} ms",
                f"{slow / fast:.0f}x",
                f"{error:.0e}",
            ]
        )
    print_table(["one core", "stetho", "NumPy", "speed-up", "greatest error"], rows)

    windows = sound.reshape(-1, 8000)
    one, every = (best_of(lambda jobs=jobs: gwop(windows, jobs=jobs), 5) for jobs in (1, None))
    print(f"600 windows: {one:.3f} s on one core, {every:.3f} s on all, {one / every:.2f}x")


if __name__ == "__main__":
    main()
