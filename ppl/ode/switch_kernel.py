"""Finding where the right-hand side jumps, as at `t < 20` or `floor(t)`: see `switches.py`.

A step is taken with the modes held. Its dense output is then searched for the first time at which
a gap calls for another mode.
"""

from __future__ import annotations

import math

import numpy as np

from ppl.native.kernel import Doubles, Record, inlined, kernel
from ppl.native.vectors import copy
from ppl.ode.base_kernel import EPSILON, interpolate, run
from ppl.ode.state import GAPS, HEADER, TIME

NONE = -1
MOST_NARROWINGS = 200


@inlined
def _mode(s: Record, i: int, gap: float) -> float:
    if i < s.n_signs:
        return 0.0 if gap >= 0.0 else -1.0
    return np.floor(gap) if math.isfinite(gap) else 0.0


@kernel
def settle(s: Record) -> None:
    """Set the modes for the present point, and leave its gaps. One may depend on another's mode."""
    s.frame[TIME] = s.t
    copy(s.frame + HEADER, s.here, s.n)
    for _ in range(s.n_switches + 1 if s.n_switches else 0):
        run(s, GAPS, s.here, s.gaps)
        if not _differs(s, s.gaps):
            break
        for i in range(s.n_switches):
            s.modes[i] = _mode(s, i, s.gaps[i])


@kernel
def _gaps_at(s: Record, t: float, out: Doubles) -> None:
    s.frame[TIME] = t
    interpolate(s, t, s.n, s.frame + HEADER)
    run(s, GAPS, s.here, out)


@kernel
def _differs(s: Record, gaps: Doubles) -> bool:
    count = 0
    for i in range(s.n_switches):
        count += _mode(s, i, gaps[i]) != s.modes[i]
    return count > 0


@kernel
def _may_hide_a_switch(s: Record, first: Doubles, middle: Doubles, last: Doubles) -> bool:
    """Whether a gap bends enough, between three points, to cross a boundary and come back."""
    for i in range(s.n_switches):
        margin = abs(middle[i] - (0.0 if i < s.n_signs else np.rint(middle[i])))
        bend = abs(first[i] - 2 * middle[i] + last[i])
        if bend > 0.25 * max(margin, abs(last[i] - first[i])):
            return True
    return False


@kernel
def _earliest(s: Record, before: Doubles, after: Doubles) -> tuple[int, float]:
    """The switch that changes first if the gaps are linear, and the share of the way to it."""
    index, least = NONE, math.inf
    for i in range(s.n_switches):
        mode = _mode(s, i, after[i])
        if mode != s.modes[i]:
            boundary = s.modes[i] + (mode > s.modes[i])
            share = (boundary - before[i]) / (after[i] - before[i])
            share = share if 0.0 <= share <= 1.0 else 0.5
            if share < least:
                index, least = i, share
    return index, least


@kernel
def _locate(s: Record, low: float, high: float) -> int:
    """Narrow a switch down to rounding, by secants and bisection. Its gaps are in rows 0 and 1."""
    count = s.n_switches
    before, after, inside = s.gaps, s.gaps + count, s.gaps + 2 * count
    least = EPSILON * max(abs(low), abs(high), s.last_h)
    for turn in range(MOST_NARROWINGS):
        if high - low <= 3 * least:
            break
        share = 0.5 if turn % 3 == 2 else _earliest(s, before, after)[1]
        t = min(max(low + share * (high - low), low + least), high - least)
        _gaps_at(s, t, inside)
        if _differs(s, inside):
            high, after, inside = t, inside, after
        else:
            low, before, inside = t, inside, before
    s.switch_before, s.switch_after = low, high
    return _earliest(s, before, after)[0]


@kernel
def first_switch(s: Record) -> int:
    """The first switch within the last step, or NONE.

    The search has a stride of its own, since the steps may be far longer than a gap's period.
    """
    count, start = s.n_switches, s.last_t
    first, middle, last = s.gaps, s.gaps + count, s.gaps + 2 * count
    shortest = max(min(s.last_h / 256, 1e-5 * s.span), 8 * EPSILON * max(abs(start), abs(s.t)))
    while start < s.t:
        s.stride = max(s.stride, shortest)
        is_whole = start + s.stride < s.t
        end = start + s.stride if is_whole else s.t
        centre = 0.5 * (start + end)
        _gaps_at(s, centre, middle)
        _gaps_at(s, end, last)
        if min(s.stride, end - start) > shortest and _may_hide_a_switch(s, first, middle, last):
            s.stride = 0.5 * (end - start)
            continue
        if _differs(s, middle):
            return _locate(s, start, centre)
        if _differs(s, last):
            copy(first, middle, count)
            copy(middle, last, count)
            return _locate(s, centre, end)
        copy(first, last, count)
        start, s.stride = end, s.stride * (2.0 if is_whole else 1.0)
    return NONE
