"""The compiled loops behind `stetho.features.gwop`.

A vector's code has a digit for each sample: how many earlier samples are greater. Sorting vectors
by code therefore also sorts their shorter beginnings, and one sort serves every D. In place of the
variance stands the spread, the sum of all squared differences within the vector: it is
proportional, and exactly 0 when the vector is flat.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])


def _compiled(function: Function) -> Function:
    """Sums may be reordered, which lets them run in vector instructions; infinities are kept."""
    fastmath = {"reassoc", "contract", "nsz"}
    return cast(
        "Function", njit(cache=True, nogil=True, error_model="numpy", fastmath=fastmath)(function)
    )


_LANES = 4
"""Counters for each code. Neighbours often share a code, and would wait for a single one."""
_TOP = 10
_RUNGS = 2 * _TOP + 1
_CELL = 4096
"""The most vectors handled at once, so that the work stays in the processor's cache."""
_FACTORIALS = (1, 1, 2, 6, 24, 120, 720, 5040)


@_compiled
def _tables(longest: int, room: int) -> tuple[Array, Array]:
    """Room for codes and spreads, with a row for each D. Vectors of one sample have zeros."""
    codes, spreads = np.empty((longest + 1, room), np.uint16), np.empty((longest + 1, room))
    codes[1].fill(0)
    spreads[1].fill(0)
    return codes, spreads


@_compiled
def _embed(x: Array, delay: int, codes: Array, spreads: Array) -> None:
    """Fill row D of `codes` and `spreads` for every vector in `x`, for each D that has a row.

    A vector is a vector of D - 1 and one more sample, so each row costs one pass. Row 0 holds how
    each sample compares with those before it.
    """
    codes[0].fill(0)
    spreads[0].fill(0)
    for dim in range(2, len(codes)):
        span = (dim - 1) * delay
        last, greater, squares = x[span:], codes[0, span:], spreads[0, span:]
        shorter, spread = spreads[dim - 1], spreads[dim]
        for i in range(len(last)):
            difference = last[i] - x[i]
            squares[i] += difference * difference
            spread[i] = shorter[i] + squares[i]
            greater[i] += difference < 0
        beginning, code = codes[dim - 1], codes[dim]
        for i in range(len(last)):
            code[i] = beginning[i] * dim + greater[i]


@_compiled
def _sort(codes: Array, bounds: Array, order: Array) -> None:
    """A counting sort: the vectors with code c start at `order[bounds[_LANES * c]]`."""
    bounds.fill(0)
    for i in range(len(codes)):
        bounds[np.uint32(_LANES * codes[i] + i % _LANES)] += 1
    total = 0
    for slot in range(len(bounds)):
        bounds[slot] = total = total + bounds[slot]
    for i in range(len(codes)):
        counter = np.uint32(_LANES * codes[i] + i % _LANES)
        at = np.uint32(bounds[counter] - 1)
        order[at], bounds[counter] = i, at


@_compiled
def _add_powers(values: Array, start: int, stop: int, sums: Array, code: int, sign: int) -> None:
    """Replace `values[start:stop]` by their roots, or for `sign` -1 by their inverses, and add the
    first ten powers of those to one side of `sums[code]`.

    Spelled out, the sums stay in registers, and the multiplications hide the slow root or division.
    """
    s1 = s2 = s3 = s4 = s5 = s6 = s7 = s8 = s9 = s10 = 0.0
    for i in range(np.uint32(start), np.uint32(stop)):
        value = values[i]
        one = values[i] = (1 / value if value > 0 else 0) if sign < 0 else np.sqrt(value)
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
        sums[code, _TOP + sign * (power + 1)] += total


@_compiled
def _add_weights(spreads: Array, order: Array, bounds: Array, sums: Array, work: Array) -> None:
    """Add the weights of sorted vectors to `sums`: a row for each code, a column for each q."""
    for i in range(len(order)):
        work[i] = spreads[order[i]]
    for code in range(len(bounds) - 1):
        start, stop = bounds[code], bounds[code + 1]
        if stop > start:
            sums[code, _TOP] += stop - start
            _add_powers(work, start, stop, sums, code, 1)
            _add_powers(work, start, stop, sums, code, -1)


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
    codes, spreads = _tables(longest, room)
    order, bounds = np.empty(_CELL, np.uint32), np.empty(_LANES * patterns + 1, np.uint32)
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
                coarse = bounds[:: _LANES * patterns // len(shared)]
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
    """Fill `out` for one window and any q. Relative to the greatest, no weight overflows."""
    codes, spreads = _tables(dims.max(), len(x))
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
