"""The compiled loops behind `stetho.features.gwop`.

A vector's code has a digit for each sample: how many earlier samples are greater. Sorting vectors
by code therefore also sorts their shorter beginnings, and one sort serves every D. In place of the
variance stands the spread, the sum of all squared differences within the vector: it is
proportional, and exactly 0 when the vector is flat.
"""

from typing import Any

import numpy as np
from numba import njit

Array = Any

_compiled: Any = njit(cache=True, nogil=True, error_model="numpy")
_reordered: Any = njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"}
)

_TOP = 10
_RUNGS = 2 * _TOP + 1
_CELL = 4096
"""The most vectors handled at once, so that the work stays in the processor's cache."""
_FACTORIALS = (1, 1, 2, 6, 24, 120, 720, 5040)


@_compiled
def _embed(x: Array, delay: int, codes: Array, spreads: Array) -> None:
    """Fill row D of `codes` and `spreads` for every vector in `x`, for each D that has a row.

    A vector is a vector of D - 1 and one more sample, so each row costs one pass. Row 0 holds how
    each sample compares with those before it.
    """
    for row in range(2):
        codes[row].fill(0)
        spreads[row].fill(0)
    for dim in range(2, len(codes)):
        span = (dim - 1) * delay
        last, greater, squares = x[span:], codes[0, span:], spreads[0, span:]
        shorter, spread = spreads[dim - 1], spreads[dim]
        for i in range(len(last)):
            difference = last[i] - x[i]
            squares[i] += difference * difference
            spread[i] = shorter[i] + squares[i]
            greater[i] += last[i] < x[i]
        beginning, code = codes[dim - 1], codes[dim]
        for i in range(len(last)):
            code[i] = beginning[i] * dim + greater[i]


@_compiled
def _sort(codes: Array, bounds: Array, order: Array) -> None:
    """A counting sort: `order[bounds[c] : bounds[c + 1]]` become the vectors with code c."""
    bounds[:] = 0
    for i in range(len(codes)):
        bounds[codes[i]] += 1
    for code in range(1, len(bounds)):
        bounds[code] += bounds[code - 1]
    for i in range(len(codes)):
        code = codes[i]
        at = np.uint32(bounds[code] - 1)
        order[at], bounds[code] = i, at


@_reordered
def _add_powers(values: Array, sums: Array, invert: bool) -> None:
    """Replace `values` by their roots or inverses, and add the first ten powers of those to `sums`.

    Spelled out, the sums stay in registers, and the multiplications hide the slow root or division.
    """
    s1 = s2 = s3 = s4 = s5 = s6 = s7 = s8 = s9 = s10 = 0.0
    for i in range(len(values)):
        value = values[i]
        one = values[i] = (1 / value if value > 0 else 0) if invert else np.sqrt(value)
        two = one * one
        four = two * two
        five = four * one
        eight = four * four
        s1 += one
        s2 += two
        s3 += two * one
        s4 += four
        s5 += five
        s6 += four * two
        s7 += five * two
        s8 += eight
        s9 += five * four
        s10 += five * five
    for power, total in enumerate((s1, s2, s3, s4, s5, s6, s7, s8, s9, s10)):
        sums[power] += total


@_compiled
def _add_weights(spreads: Array, order: Array, bounds: Array, sums: Array, work: Array) -> None:
    """Add the weights of sorted vectors to their code's row of `sums`, which has a column for each q."""
    for i in range(len(order)):
        work[i] = spreads[order[i]]
    for code in range(len(bounds) - 1):
        start, stop = np.int64(bounds[code]), np.int64(bounds[code + 1])
        if stop > start:
            sums[code, _TOP] += stop - start
            _add_powers(work[start:stop], sums[code, _TOP + 1 :], False)
            _add_powers(work[start:stop], sums[code, _TOP - 1 :: -1], True)


@_compiled
def whole_powers(
    x: Array,
    starts: Array,
    length: int,
    dims: Array,
    delays: Array,
    orders: Array,
    rungs: Array,
    out: Array,
) -> Array:
    """Fill `out` for q = `rungs` - 10; return for each window whether its weights fit a float.

    The signal is cut wherever a window starts or ends. The vectors inside a cell are summed once
    and added to each window that covers it; those that reach past it, to the windows they fit in.
    """
    ends = starts + length
    cuts = np.unique(np.concatenate((starts, ends, np.arange(0, len(x), _CELL))))
    at_once = (np.searchsorted(starts, ends) - np.arange(len(starts))).max()
    offsets = np.cumsum(np.array([0] + [_FACTORIALS[dim] for dim in dims]))
    totals = np.zeros((at_once, offsets[-1], _RUNGS))
    cell = np.empty((offsets[-1], _RUNGS))
    longest, patterns = dims.max(), _FACTORIALS[dims.max()]
    room = _CELL + (longest - 1) * delays.max()
    codes, spreads = np.empty((longest + 1, room), np.uint16), np.empty((longest + 1, room))
    order, bounds = np.empty(_CELL, np.uint32), np.empty(patterns + 1, np.uint32)
    work, alone = np.empty(_CELL), np.arange(2).astype(np.uint32)
    fits = np.ones(len(starts), np.bool_)

    for number, delay in enumerate(delays):
        for start, stop in zip(cuts[:-1], cuts[1:]):  # noqa: B905, RUF007 (not in Numba)
            windows = range(np.searchsorted(ends, start, "right"), np.searchsorted(starts, stop))
            if not len(windows):
                continue
            _embed(x[start : stop + (longest - 1) * delay], delay, codes, spreads)
            inside = max(0, stop - start - (longest - 1) * delay)
            _sort(codes[longest, :inside], bounds, order)
            for index, dim in enumerate(dims):
                rows = slice(offsets[index], offsets[index + 1])
                code, spread, shared = codes[dim], spreads[dim], cell[rows]
                shared.fill(0)
                coarse = bounds[:: patterns // len(shared)]
                _add_weights(spread, order[:inside], coarse, shared, work)
                for window in windows:
                    total = totals[window % at_once, rows]
                    _add(shared.ravel(), total.ravel())
                    for i in range(inside, min(stop, ends[window] - (dim - 1) * delay) - start):
                        _add_weights(spread[i:], alone[:1], alone, total[code[i] :], work)
                    if ends[window] == stop:
                        first = (offsets[index] * len(delays) + number * len(total)) * len(rungs)
                        fits[window] &= _normalise(total, orders[index], rungs, out[window, first:])
                        total.fill(0)
    return fits


@_compiled
def _add(values: Array, sums: Array) -> None:
    for i in range(len(values)):
        sums[i] += values[i]


@_compiled
def _normalise(sums: Array, order: Array, rungs: Array, out: Array) -> bool:
    total = np.zeros(_RUNGS)
    for pattern in range(len(sums)):
        for rung in range(_RUNGS):
            total[rung] += sums[pattern, rung]
    flat = total[_TOP + 1] == 0
    fits = True
    for index, rung in enumerate(rungs):
        fits &= flat or 1e-280 < total[rung] < 1e280
        scale = 1 / total[rung] if total[rung] > 0 else 0
        shares = out[index * len(sums) :]
        for pattern in range(len(sums)):
            shares[pattern] = sums[np.uint64(order[pattern]), np.uint64(rung)] * scale
    return fits


@_compiled
def any_powers(x: Array, dims: Array, delays: Array, orders: Array, q: Array, out: Array) -> None:
    """Fill `out` for one window and any q. Weights are relative to the greatest, so none overflows."""
    codes = np.empty((dims.max() + 1, len(x)), np.uint16)
    spreads = np.empty(codes.shape)
    offsets = np.cumsum(np.array([0] + [_FACTORIALS[dim] for dim in dims]))
    for number, delay in enumerate(delays):
        _embed(x, delay, codes, spreads)
        for index, dim in enumerate(dims):
            count, patterns = len(x) - (dim - 1) * delay, _FACTORIALS[dim]
            moving = spreads[dim, :count] > 0
            logs, code = np.log(spreads[dim, :count][moving]), codes[dim, :count][moving]
            first = (offsets[index] * len(delays) + number * patterns) * len(q)
            for row, power in enumerate(q):
                sums = np.zeros(patterns)
                if power == 0:
                    sums += np.bincount(codes[dim, :count], None, patterns)
                elif len(logs):
                    exponents = power / 2 * logs
                    sums += np.bincount(code, np.exp(exponents - exponents.max()), patterns)
                shares = sums[orders[index, :patterns]] / max(sums.sum(), 1)
                out[first + row * patterns :][:patterns] = shares
