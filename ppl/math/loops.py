"""`pm.scan`: a loop inside a model, with Theano's arguments."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.graph import Expr, Placeholder, Shape, Shared, as_expr, constant_value, ops, toposort
from ppl.graph.folds import recording_folds
from ppl.graph.lengths import Live, derive
from ppl.graph.loop import iterate, joined, split
from ppl.graph.ops.structure import common_dtype
from ppl.graph.walk import following_data
from ppl.math.axes import first_integers
from ppl.math.stopping import cut, iterate_until, until


@recording_folds()
def scan(
    fn: Callable[..., Any],
    sequences: Any = None,
    outputs_info: Any = None,
    non_sequences: Any = None,
    n_steps: Any = None,
    truncate_gradient: int = -1,
    go_backwards: bool = False,
    *,
    name: str | None = None,
    strict: bool = False,
) -> Any:
    """Call `fn` at each step, and stack what it returns along a new first axis.

    `fn` gets a row of each of `sequences`, then the last value of each output, then the
    `non_sequences`; it may also use any expression around it. `outputs_info` has the initial
    value of each output, which is not among the result, or None for one that is not fed back.
    The result is one expression, or a list if there are several outputs.

    For other lags, give a sequence as `dict(input=x, taps=[-1, 0])` and an output as
    `dict(initial=first_two, taps=[-2, -1])`, oldest first. The loop has `n_steps` steps, or as
    many as the shortest sequence; `go_backwards` reads the sequences from their ends. `name`
    labels errors, and `strict` refuses random variables that are not passed as arguments.

    If `fn` returns `pm.until(condition)` after its outputs, the loop ends with the first step at
    which that holds.

        def step(shock, last, omega, alpha, beta):
            return omega + alpha * shock**2 + beta * last

        variance = pm.scan(step, returns[:-1], returns.var(), [omega, alpha, beta])
    """
    label = f"scan '{name}'" if name else "scan"
    try:
        if not callable(fn):
            raise TypeError(f"fn must be a function, not {fn!r}")
        if truncate_gradient != -1:
            raise ValueError("gradients are always exact, so truncate_gradient must be -1")
        read = [x for i, given in enumerate(_listed(sequences)) for x in _read_sequence(i, given)]
        inputs = _of_one_length([ops.flip(x, 0) if go_backwards else x for x in read], n_steps)
        fed = [_Feedback.read(i, given) for i, given in enumerate(_listed(outputs_info))]
        step = _Step(fn, inputs[: len(read)], _listed(non_sequences), strict)
        outputs = _outputs(step, fed, inputs[0], label)
    except (TypeError, ValueError) as error:
        if type(error) in (TypeError, ValueError):
            error.args = (f"{label}: {error}",)
        raise
    return outputs[0] if len(outputs) == 1 else outputs


def _listed(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def _with_taps(label: str, given: Any, key: str, default: int) -> tuple[Any, list[int]]:
    """The array and the taps of an argument that may be a dict."""
    if not isinstance(given, Mapping):
        return given, [default]
    if unknown := [other for other in given if other not in (key, "taps")]:
        raise ValueError(f"{label} may have the keys '{key}' and 'taps', but not {unknown[0]!r}")
    taps = np.atleast_1d(default if given.get("taps") is None else given["taps"])
    if taps.dtype.kind != "i" or taps.ndim != 1 or not taps.size:
        raise ValueError(f"the taps of {label} must be whole numbers, not {given['taps']!r}")
    if given.get(key) is None and given.get("taps") is not None:
        raise ValueError(f"{label} has taps, so it needs '{key}'")
    return given.get(key), taps.tolist()


def _read_sequence(position: int, given: Any) -> list[Expr]:
    """The sequence, shifted for each of its taps."""
    label = f"sequences[{position}]"
    value, taps = _with_taps(label, given, "input", 0)
    x = as_expr(value)
    if not x.ndim:
        raise ValueError(
            f"{label} has no axis to loop over. A list holds several sequences, so give a single "
            "one as an array, or as sequences=[values]"
        )
    low, high = min(*taps, 0), max(*taps, 0)
    if x.shape[0] < high - low:
        raise ValueError(f"{label} has {x.shape[0]} rows, which are too few for the taps {taps}")
    if low == high:
        return [x] * len(taps)
    return [ops.slice_axis(x, 0, tap - low, tap - high or None) for tap in taps]


def _of_one_length(sequences: list[Expr], n_steps: Any) -> list[Expr]:
    """The sequences cut to the number of steps; without any, one that counts the steps."""
    lengths = [x.shape[0] for x in sequences]
    if n_steps is None:
        if not sequences:
            raise ValueError("give sequences or n_steps, to fix the number of steps")
        if len(set(lengths)) == 1:
            return sequences
        return [ops.slice_axis(x, 0, None, derive(min, *lengths)) for x in sequences]
    steps = _read_steps(n_steps)
    if steps > min(lengths, default=steps):
        raise ValueError(f"n_steps is {steps}, but a sequence has only {min(lengths)} rows")
    if not sequences:
        return [ops.zeros((steps,))]
    if isinstance(steps, Live):
        return [ops.take(x, first_integers(steps)) for x in sequences]
    return [ops.slice_axis(x, 0, None, steps) for x in sequences]


def _read_steps(n_steps: Any) -> int:
    steps = following_data(n_steps)
    if isinstance(steps, Live) and isinstance(steps, int) and steps >= 0:
        return steps
    value = constant_value(as_expr(steps))
    if value is None:
        raise TypeError(f"n_steps must be a whole number, fixed or from a pm.Data, not {n_steps!r}")
    if value.ndim or not 0 <= value < np.inf or value % 1:
        raise ValueError(f"n_steps must be a whole number of at least 0, not {n_steps!r}")
    return int(value)


@dataclass
class _Feedback:
    """An output that later steps read. `past` holds its last values, the oldest first."""

    past: Expr
    taps: list[int]
    dtype: np.dtype

    @classmethod
    def read(cls, position: int, given: Any) -> _Feedback | None:
        label = f"outputs_info[{position}]"
        value, taps = _with_taps(label, given, "initial", -1)
        if value is None:
            return None
        initial, depth = as_expr(value), -min(taps)
        if max(taps) >= 0:
            raise ValueError(f"the taps of {label} must be negative, not {taps}")
        if taps == [-1]:
            return cls(initial[None], taps, initial.dtype)
        if initial.shape[:1] != (depth,):
            raise ValueError(
                f"with taps {taps}, the initial value of {label} needs {depth} rows, "
                f"but it has shape {initial.shape}"
            )
        return cls(initial, taps, initial.dtype)

    @property
    def shape(self) -> Shape:
        return self.past.shape[1:]

    def values_in(self, flat: Expr) -> list[Expr]:
        """The past values, from this output's share of the state or of all states."""
        depth = self.past.shape[0]
        shape = (*[-1] * (flat.ndim - 1), *self.shape)
        parts = split(flat, [self.past.size // depth] * depth)
        return [ops.reshape(part, shape=shape) for part in parts]


class _Argument(Placeholder):
    """What changes from step to step. Its `eval`, which `as_op` tries, is its first value."""

    def __init__(self, name: str, shape: Shape, dtype: np.dtype, values: Expr) -> None:
        super().__init__(name, shape, dtype)
        self.values = values

    def default_value(self) -> np.ndarray:
        return self.values[0].eval()


class _Step:
    """The user's function, with a placeholder for the row of each sequence."""

    def __init__(
        self, fn: Callable[..., Any], sequences: list[Expr], fixed: list[Any], strict: bool
    ) -> None:
        self.fn, self.strict, self.fixed = fn, strict, [as_expr(x) for x in fixed]
        self.rows: dict[Expr, Expr] = {
            _Argument(f"row of {x!r}", x.shape[1:], x.dtype, x): x for x in sequences
        }

    def __call__(self, past: list[Expr]) -> tuple[list[Expr], Expr | None]:
        """The outputs of a step, and the condition under which it is the last."""
        arguments = [*self.rows, *past, *self.fixed]
        result = self.fn(*arguments)
        results, conditions = _listed(result), []
        while len(results) > 1 and isinstance(last := results[-1], Mapping | until):
            if isinstance(last, until):
                conditions.append(last.condition)
            elif last:
                raise ValueError("fn returned updates; carry a changing value as an output")
            results.pop()
        if len(results) == 1 < len(_listed(result)):
            results = _listed(results[0])
        if not results or any(x is None or isinstance(x, until) for x in results) or conditions[1:]:
            raise TypeError(
                "fn must return the outputs of a step, and after them at most one `until`, but it "
                f"returned {result!r}"
            )
        outputs = [as_expr(x) for x in results]
        if self.strict:
            _refuse_unlisted(outputs + conditions, arguments)
        return outputs, conditions[0] if conditions else None


def _refuse_unlisted(outputs: list[Expr], arguments: list[Expr]) -> None:
    listed = set(arguments)
    for node in toposort(outputs, stop=listed):
        if isinstance(node, Placeholder | Shared) and node not in listed:
            raise ValueError(f"with strict=True, {node!r} must be among the non_sequences")


def _outputs(
    step: _Step, infos: Sequence[_Feedback | None], counter: Expr, label: str
) -> list[Any]:
    fed = {i: info for i, info in enumerate(infos) if info is not None}
    sizes = [info.past.size for info in fed.values()]
    first = joined([info.past for info in fed.values()])
    state = _Argument("the state of a scan", first.shape, first.dtype, first[None])
    shares = dict(zip(fed, split(state, sizes), strict=True))
    past = {i: info.values_in(shares[i]) for i, info in fed.items()}
    while True:
        results, stop = step([past[i][t].astype(x.dtype) for i, x in fed.items() for t in x.taps])
        _check_results(results, infos)
        # An output that starts as a whole number and leaves them is traced again, as a float.
        wider = {i: common_dtype(info, results[i]) for i, info in fed.items()}
        if all(info.dtype == wider[i] for i, info in fed.items()):
            break
        for i, info in fed.items():
            info.dtype = wider[i]

    next_state = joined([x for i in fed for x in (*past[i][1:], results[i])])
    rows = step.rows or {Placeholder("step", ()): counter}
    unfed = [i for i in range(len(results)) if i not in fed]
    loop = state, next_state, first, rows, [results[i] for i in unfed]
    (states, *extras), steps = (
        (iterate(*loop), None) if stop is None else iterate_until(stop, *loop)
    )
    outputs = dict(zip(unfed, extras, strict=True))
    for (i, info), share in zip(fed.items(), split(states, sizes), strict=True):
        outputs[i] = info.values_in(share)[-1].astype(info.dtype)
    ordered = [outputs[i] for i in range(len(results))]
    return ordered if steps is None else [cut(x, steps, label) for x in ordered]


def _check_results(results: list[Expr], infos: Sequence[_Feedback | None]) -> None:
    if infos and len(infos) != len(results):
        raise ValueError(
            f"fn returned {len(results)} outputs, but outputs_info has {len(infos)} entries. "
            "Give None there for an output that is not fed back, and a vector as an array"
        )
    for i, (result, info) in enumerate(zip(results, infos, strict=False)):
        if info is not None and result.shape != info.shape:
            raise ValueError(
                f"output {i} of fn has shape {result.shape}, but its initial value in "
                f"outputs_info has shape {info.shape}"
            )
