"""The forward algorithm, its derivative, and the backward draw.

Rescaled probabilities need no exponential, but they lose a state that is very unlikely for a
while. So each gets `_FLOOR` added, which makes it an upper bound, and the backward pass measures
what the floors contribute. Unless that is far below rounding, all is done again in logarithms.
"""

from __future__ import annotations

import math

from ppl.graph.ops.chain_state import STEP
from ppl.native.kernel import (
    Doubles,
    Integers,
    Record,
    export,
    inlined,
    kernel,
    record_of,
    reordered,
)
from ppl.native.lanes import add_up, load, splat, store
from ppl.native.struct import LANES

as_step = record_of(STEP)

_FIELDS = len(STEP)
_FLOOR = 1e-100
_MOST_INFLUENCE = 1e70  # of the floors on the total, in their own units
_LEAST_TOTAL = 1e-15  # between this and its inverse, probabilities are not rescaled


@inlined
def _is_binary(step: Record) -> bool:
    return step.before == 2 and step.count == 2 and step.targets == 0


@inlined
def _target(steps: Integers, step: Record, i: int, k: int) -> int:
    return steps[step.targets + i * step.count + k] if step.targets else k


@reordered
def _forward(weights: Doubles, steps: Integers, n: int, scales: Doubles, a: Doubles) -> float:
    """Fill `a` with the probabilities before and after each step. Returns the log of the total."""
    a[0], log_total, total, t = 1.0, 0.0, 1.0, 0
    while t < n:
        step = as_step(steps + t * _FIELDS)
        before, count, out = step.before, step.count, a + step.before
        moves, evidence = weights + step.moves, weights + step.evidence
        if _is_binary(step):  # a run of these stays in registers
            x, y = a[0], a[1]
            while True:
                x, y = (
                    (x * moves[0] + y * moves[2]) * evidence[0] + _FLOOR,
                    (x * moves[1] + y * moves[3]) * evidence[1] + _FLOOR,
                )
                out[0], out[1], total = x, y, x + y
                if t + 1 == n or not _LEAST_TOTAL < total < 1 / _LEAST_TOTAL:
                    break
                following = as_step(steps + (t + 1) * _FIELDS)
                if not _is_binary(following):
                    break
                moves, evidence = weights + following.moves, weights + following.evidence
                scales[t], t, out = 1.0, t + 1, out + 2
        elif step.targets == 0:
            whole, totals = count - count % LANES, splat(0.0)
            for k in range(0, whole, LANES):
                sums = splat(0.0)
                for i in range(before):
                    sums = sums + splat(a[i]) * load(moves, i * count + k)
                sums = sums * load(evidence, k) + splat(_FLOOR)
                store(out, k, sums)
                totals = totals + sums
            total = add_up(totals)
            for k in range(whole, count):
                forecast = 0.0
                for i in range(before):
                    forecast += a[i] * moves[i * count + k]
                out[k] = forecast * evidence[k] + _FLOOR
                total += out[k]
        else:
            targets, total = steps + step.targets, _FLOOR * step.after
            for j in range(step.after):
                out[j] = _FLOOR
            for i in range(before):
                for k in range(count):
                    joint = a[i] * moves[i * count + k] * evidence[k]
                    out[targets[i * count + k]] += joint
                    total += joint
        scales[t] = 1.0
        if t + 1 == n or not _LEAST_TOTAL < total < 1 / _LEAST_TOTAL:
            scales[t], log_total = 1 / total, log_total + math.log(total)
            for j in range(step.after):
                out[j] *= scales[t]
        a, t = out, t + 1
    return log_total


@reordered
def _backward(
    weights: Doubles, steps: Integers, n: int, scales: Doubles, a: Doubles, b: Doubles, out: Doubles
) -> bool:
    """Add to `out` how often each weight is used, on average. Returns whether floors are harmless.

    `a` is the end of the forward probabilities. `b` becomes the total's derivative by them.
    """
    last, influence, t = as_step(steps + (n - 1) * _FIELDS).after, 0.0, n - 1
    a = a + -last
    for j in range(last):
        b[j] = 1.0
    while t >= 0:
        step = as_step(steps + t * _FIELDS)
        if _is_binary(step):
            x, y = b[0], b[1]
            while t >= 0:
                step = as_step(steps + t * _FIELDS)
                if not _is_binary(step):
                    break
                moves, evidence, a = weights + step.moves, weights + step.evidence, a + -2
                used, seen = out + step.moves, out + step.evidence
                influence += (x + y) * scales[t]
                x, y = x * (evidence[0] * scales[t]), y * (evidence[1] * scales[t])
                p, q, r, s = moves[0] * x, moves[1] * y, moves[2] * x, moves[3] * y
                x, y = p + q + _FLOOR, r + s + _FLOOR
                p, q, r, s = p * a[0], q * a[0], r * a[1], s * a[1]
                used[0], used[1] = used[0] + p, used[1] + q
                used[2], used[3] = used[2] + r, used[3] + s
                seen[0], seen[1], t = seen[0] + (p + r), seen[1] + (q + s), t - 1
            b[0], b[1] = x, y
            continue
        before, count, scale = step.before, step.count, scales[t]
        moves, evidence = weights + step.moves, weights + step.evidence
        used, seen, later = out + step.moves, out + step.evidence, b + max(before, step.after)
        if step.targets == 0:
            for k in range(count):
                influence += b[k] * scale
                seen[k] += a[k] * b[k] if evidence[k] > 0 else 0.0
                later[k] = b[k] * scale * evidence[k]
            a, whole = a + -before, count - count % LANES
            for i in range(before):
                sums, row = splat(0.0), i * count
                for k in range(0, whole, LANES):
                    parts = load(moves, row + k) * load(later, k)
                    store(used, row + k, load(used, row + k) + splat(a[i]) * parts)
                    sums = sums + parts
                total = add_up(sums) + _FLOOR
                for k in range(whole, count):
                    part = moves[row + k] * later[k]
                    used[row + k] += a[i] * part
                    total += part
                b[i] = total
        else:
            a, targets = a + -before, steps + step.targets
            for j in range(step.after):
                later[j] = b[j] * scale
                influence += later[j]
            for i in range(before):
                total = _FLOOR
                for k in range(count):
                    part = moves[i * count + k] * evidence[k] * later[targets[i * count + k]]
                    used[i * count + k] += a[i] * part
                    seen[k] += a[i] * part
                    total += part
                b[i] = total
        t -= 1
    return influence < _MOST_INFLUENCE


@inlined
def _log_joint(logs: Doubles, step: Record, a: Doubles, i: int, k: int) -> float:
    return a[i] + logs[step.moves + i * step.count + k] + logs[step.evidence + k]


@inlined
def _share(log_part: float, log_whole: float) -> float:
    return math.exp(log_part - log_whole) if log_part > -math.inf else 0.0


@kernel
def _forward_in_logs(logs: Doubles, steps: Integers, n: int, a: Doubles, sums: Doubles) -> float:
    """As `_forward`, except that it leaves the last step's values as probabilities in `sums`."""
    a[0] = 0.0
    for t in range(n):
        step = as_step(steps + t * _FIELDS)
        out = a + step.before
        for j in range(step.after):
            out[j], sums[j] = -math.inf, 0.0
        for i in range(step.before):
            for k in range(step.count):
                j = _target(steps, step, i, k)
                out[j] = max(out[j], _log_joint(logs, step, a, i, k))
        for i in range(step.before):
            for k in range(step.count):
                j = _target(steps, step, i, k)
                sums[j] += _share(_log_joint(logs, step, a, i, k), out[j])
        for j in range(step.after):
            out[j] += math.log(sums[j])
        a = out
    last, largest, total = as_step(steps + (n - 1) * _FIELDS).after, -math.inf, 0.0
    for j in range(last):
        largest = max(largest, a[j])
    for j in range(last):
        total += _share(a[j], largest)
    for j in range(last):
        sums[j] = _share(a[j], largest + math.log(total))
    return largest + math.log(total)


@kernel
def _backward_in_logs(
    logs: Doubles, steps: Integers, n: int, a: Doubles, chances: Doubles, out: Doubles
) -> None:
    a = a + -as_step(steps + (n - 1) * _FIELDS).after
    for t in range(n - 1, -1, -1):
        step = as_step(steps + t * _FIELDS)
        wholes, a, later = a, a + -step.before, chances + max(step.before, step.after)
        for j in range(step.after):
            later[j] = chances[j]
        for i in range(step.before):
            chances[i] = 0.0
            for k in range(step.count):
                j = _target(steps, step, i, k)
                chance = later[j] * _share(_log_joint(logs, step, a, i, k), wholes[j])
                out[step.moves + i * step.count + k] += chance
                out[step.evidence + k] += chance
                chances[i] += chance


@kernel
def _both_ways(
    logs: Doubles, weights: Doubles, sizes: Integers, work: Doubles, out: Doubles
) -> bool:
    """The log of the total and its gradient. Returns whether it needed logarithms."""
    n, size, steps = sizes[0], sizes[1], sizes + 3
    a, end = work + n, work + n + sizes[2]
    for i in range(size):
        out[1 + i] = 0.0
    out[0] = _forward(weights, steps, n, work, a)
    if _backward(weights, steps, n, work, end, end, out + 1):
        return False
    for i in range(size):
        out[1 + i] = 0.0
    out[0] = _forward_in_logs(logs, steps, n, a, end)
    _backward_in_logs(logs, steps, n, end, end, out + 1)
    return True


@export
def log_total(
    logs: Doubles, weights: Doubles, sizes: Integers, work: Doubles, out: Doubles
) -> None:
    _both_ways(logs, weights, sizes, work, out)


@inlined
def _choose(chances: Doubles, count: int, uniform: float) -> int:
    total, chosen = 0.0, 0
    for i in range(count):
        total += chances[i]
        chances[i] = total
    for i in range(count - 1):
        chosen += chances[i] <= uniform * total
    return chosen


@export
def draw(
    logs: Doubles, weights: Doubles, noise: Doubles, sizes: Integers, work: Doubles, out: Doubles
) -> None:
    """The value of each step's element, from the last to the first."""
    n, steps = sizes[0], sizes + 3
    in_logs = _both_ways(logs, weights, sizes, work + 1 + sizes[1], work)
    chances, last = work + 1 + sizes[1] + n + sizes[2], as_step(steps + (n - 1) * _FIELDS).after
    a, largest = chances + -last, -math.inf
    for j in range(last):
        largest = max(largest, a[j])
    for j in range(last):
        chances[j] = _share(a[j], largest) if in_logs else a[j]
    state = _choose(chances, last, noise[n])
    for t in range(n - 1, -1, -1):
        step = as_step(steps + t * _FIELDS)
        whole, a, count = a[state], a + -step.before, step.count
        moves, evidence = weights + step.moves, weights + step.evidence
        if step.targets == 0 and not in_logs:
            for i in range(step.before):
                chances[i] = a[i] * moves[i * count + state]
            out[t], state = state, _choose(chances, step.before, noise[t])
            continue
        for i in range(step.before):
            for k in range(count):
                if _target(steps, step, i, k) != state:
                    chances[i * count + k] = 0.0
                elif in_logs:
                    chances[i * count + k] = _share(_log_joint(logs, step, a, i, k), whole)
                else:
                    chances[i * count + k] = a[i] * moves[i * count + k] * evidence[k]
        state, out[t] = divmod(_choose(chances, step.before * count, noise[t]), count)
