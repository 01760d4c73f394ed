"""The step-method protocol, for steps in Python and in machine code."""

from __future__ import annotations

import copy
import ctypes
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.compiler import Function
from ppl.graph import Expr, leaves
from ppl.model import Density, FreeVariable, Joint, Model, modelcontext
from ppl.model.joint.layout import as_list
from ppl.native import Library
from ppl.native.struct import Borrowed, Struct
from ppl.steps.state import FAILED, OK, STEP

if TYPE_CHECKING:
    from ppl.steps.chain import Chain


def _variables_in(vars: Any) -> list[Any]:
    found = []
    for given in as_list(vars):
        under = leaves([given]) if isinstance(given, Expr) else []
        found += [x for x in under if isinstance(x, FreeVariable)] or [given]
    return found


_ATTRIBUTE = "self."
# What a step itself does for each evaluation, and for each number that it gives.
_STEP_COST, _ELEMENT_COST = 400, 30


class StepMethod:
    """A Markov transition for some of a model's variables. Subclass it and write `step`.

    The object holds settings only. What a chain learns belongs in `context.state`. A subclass
    may set `stats`, the name and type of each number that it reports with a draw;
    `needs_gradient`, to use `context.logp_and_gradient`; and `continuous_only`.

    Parameters
    ----------
    vars : the variables to sample; by default all free ones that the method can move. An
        expression among them, such as a `Deterministic`, means the free variables in it.

    >>> class RandomWalk(pm.StepMethod):
    ...     stats = {"accepted": bool}
    ...
    ...     def step(self, x, context):
    ...         proposal = x + context.rng.normal(size=x.size)
    ...         gain = context.logp(proposal) - context.logp(x)
    ...         accepted = gain > -context.rng.exponential()
    ...         return (proposal if accepted else x), {"accepted": accepted}
    """

    stats: Mapping[str, type] = {}  # the name and type of each number reported with a draw
    needs_gradient = False
    continuous_only = False
    walks = False  # whether it takes small blind steps, and so needs a start near the posterior
    libraries: tuple[Library, ...] = ()  # of a native step, which a run loads together

    def __init__(self, vars: Any = None, model: Model | None = None) -> None:
        self.model = modelcontext(model)
        self.vars = self.model.free_variables(None if vars is None else _variables_in(vars))
        if self.needs_gradient or self.continuous_only:
            discrete = [v.name for v in self.vars if v.is_discrete]
            if discrete and vars is not None:
                raise ValueError(
                    f"{type(self).__name__} cannot sample the discrete {', '.join(discrete)}; "
                    "leave discrete variables out, and sample() assigns them a step method"
                )
            self.vars = [v for v in self.vars if not v.is_discrete]
        if not self.vars:
            raise ValueError(f"{type(self).__name__} has no free variables that it can sample")

    def __repr__(self) -> str:
        return f"{type(self).__name__}: [{', '.join(v.name for v in self.vars)}]"

    def step(self, x: np.ndarray, context: StepContext) -> Any:
        """Return the next value of `x`, or that and a dict of `stats`.

        `x` holds the step's variables end to end, in model order, on the unconstrained scale.
        """
        raise NotImplementedError(f"{type(self).__name__} must define step(x, context)")

    def initial_state(self, size: int) -> Mapping[str, Any]:
        """The numbers and arrays that `context.state` starts with, for `size` values in `x`."""
        return {}

    def prepare(self, joint: Joint, backend: str) -> Any:
        """Compile what the chains of one run share: by default the conditional `Density`."""
        return joint.density(self.vars, gradient=self.needs_gradient, backend=backend)

    def start(self, prepared: Any, chain: Chain) -> Transition:
        """This step's kernel and state in one chain. Native steps override this, not `step`."""
        return PythonTransition(self, prepared, chain)


class CompoundStep:
    """Step methods applied in turn in each draw; the same as a list of them.

    >>> pm.sample(step=pm.CompoundStep([pm.Slice([mu]), pm.Metropolis([sigma])]))
    """

    def __init__(self, methods: Any) -> None:
        self.methods = flatten(methods)

    def __repr__(self) -> str:
        return "\n".join(["CompoundStep", *(f">{method!r}" for method in self.methods)])


def flatten(step: Any) -> list[StepMethod]:
    """The step methods in a step, a compound step, or nested lists of them."""
    if isinstance(step, StepMethod):
        return [step]
    if isinstance(step, CompoundStep):
        return list(step.methods)
    if isinstance(step, list | tuple):
        return [method for part in step for method in flatten(part)]
    if isinstance(step, type) and issubclass(step, StepMethod):
        raise TypeError(f"step must be an instance: write {step.__name__}(), with the brackets")
    raise TypeError(f"step must be a step method or a list of them, not {type(step).__name__}")


class Transition:
    """One step in one chain: the address of a kernel, and the `Struct` that it works on.

    `layout` extends STEP, whose fields are filled from `density`; `fields` fills the rest.
    """

    def __init__(
        self, kernel: int, layout: Mapping[str, str], density: Density, **fields: Any
    ) -> None:
        self.kernel = kernel
        self.density = density
        self.error: BaseException | None = None
        self._callbacks: list[Any] = []
        self._calls_python = False
        # Compiled functions beside the density that may fail, each with its workspace.
        self.other_functions: list[tuple[Function, np.ndarray]] = []
        function = density.function
        self.state = Struct(
            layout,
            function=function.address,
            data=function.data_address,
            work=Borrowed(function.new_workspace()),
            indices=Borrowed(np.ascontiguousarray(density.indices, np.int64)),
            size=len(density.indices),
            cost=function.cost + _STEP_COST + _ELEMENT_COST * function.output_size,
            **fields,
        )

    def callback(self, function: Callable[[], None], in_each_draw: bool = True) -> int:
        """The address of C code that calls `function` and returns OK or FAILED."""

        def guarded() -> int:
            try:
                function()
            except BaseException as error:  # ctypes would swallow it
                self.error = error
                return FAILED
            return OK

        self._calls_python |= in_each_draw
        self._callbacks.append(ctypes.CFUNCTYPE(ctypes.c_int64)(guarded))
        return ctypes.cast(self._callbacks[-1], ctypes.c_void_p).value or 0

    @property
    def calls_python(self) -> bool:
        """Whether the step itself, its density apart, runs Python code in each draw."""
        return self._calls_python

    def raise_pending(self) -> None:
        """Raise the exception, if any, that made the kernel return FAILED."""
        error, self.error = self.error, None
        if error is not None:
            raise error
        self.density.function.raise_pending(self.state["work"])
        for function, work in self.other_functions:
            function.raise_pending(work)

    def snapshot(self) -> dict[str, np.ndarray]:
        """The state, as plain arrays."""
        return self.state.snapshot()

    def restore(self, snapshot: Mapping[str, np.ndarray]) -> None:
        """Go back to a snapshot."""
        self.state.restore(snapshot)


def snapshot_parts(parts: Sequence[Transition | Struct]) -> dict[str, np.ndarray]:
    """The snapshots of several parts as one, with each name after its part's number."""
    return {
        f"{number}.{name}": value
        for number, part in enumerate(parts)
        for name, value in part.snapshot().items()
    }


def restore_parts(parts: Sequence[Transition | Struct], snapshot: Mapping[str, np.ndarray]) -> None:
    """The reverse of `snapshot_parts`. Names without a number are passed over."""
    grouped: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for key, value in snapshot.items():
        number, _, name = key.partition(".")
        grouped[number][name] = value
    for index, part in enumerate(parts):
        part.restore(grouped[str(index)])


class StepContext:
    """What a step written in Python knows of its chain.

    `rng` is the chain's NumPy generator. `state` is a dict of the numbers and arrays that the step
    keeps between draws, which starts as `initial_state` gives it.
    """

    def __init__(self, density: Density, chain: Chain, state: Mapping[str, Any]) -> None:
        self.rng: np.random.Generator = chain.generator
        self.state: dict[str, Any] = {name: np.array(value) for name, value in state.items()}
        self._density = density
        self._chain = chain

    @property
    def draw(self) -> int:
        """The number of draws finished, warm-up included."""
        return self._chain.draw

    @property
    def tuning(self) -> bool:
        """True during warm-up. A step must not adapt after it."""
        return self._chain.draw < self._chain.tune

    @property
    def point(self) -> dict[str, np.ndarray]:
        """The present value of every free variable, by name."""
        return self._chain.joint.point(self._chain.position.copy())

    def logp(self, x: np.ndarray) -> float:
        """The log-density of `x` given the other variables, up to a constant."""
        return float(self._evaluate(x)[0])

    def logp_and_gradient(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """`logp` and its gradient, for a step that sets `needs_gradient = True`."""
        if not self._density.has_gradient:
            raise TypeError("set needs_gradient = True in a step method that uses the gradient")
        out = self._evaluate(x)
        return float(out[0]), out[1:]

    def _evaluate(self, x: np.ndarray) -> np.ndarray:
        return self._density.function(np.ravel(np.asarray(x, float)), self._chain.position)


class PythonTransition(Transition):
    """A user's `step`, called back from the same loop that runs the native steps."""

    def __init__(self, method: StepMethod, density: Density, chain: Chain) -> None:
        super().__init__(0, STEP, density)
        self.kernel = self.callback(self._step)
        self._method = copy.copy(method)  # attributes that it sets stay with this chain
        self._settings = dict(vars(method))
        self._position = chain.position
        self._context = StepContext(density, chain, method.initial_state(density.size))
        discrete = chain.joint.layout.indices([v for v in method.vars if v.is_discrete])
        self._discrete = np.flatnonzero(np.isin(density.indices, discrete))

    def _step(self) -> None:
        method, indices = self._method, self.density.indices
        result = method.step(self._position[indices], self._context)
        has_stats = isinstance(result, tuple) and isinstance(result[-1], Mapping)
        x, stats = result if has_stats else (result, dict[str, Any]())
        x = np.ravel(np.asarray(x, float))
        if x.size != indices.size or not np.isfinite(x).all():
            raise ValueError(f"{method!r} must return {indices.size} finite values, not {result!r}")
        if self._discrete.size and (x[self._discrete] % 1).any():
            raise ValueError(f"{method!r} gave a discrete variable a value that is not whole: {x}")
        if stats.keys() != method.stats.keys():
            raise ValueError(
                f"{method!r} returned the statistics {list(stats)}, "
                f"but its `stats` declares {list(method.stats)}"
            )
        self._position[indices] = x
        self.state["stats"][:] = [stats[name] for name in method.stats]

    def snapshot(self) -> dict[str, np.ndarray]:
        """`context.state`, and the attributes that the step has set on itself."""
        state = dict(self._context.state)
        for name, value in vars(self._method).items():
            if name not in self._settings or value is not self._settings[name]:
                state[_ATTRIBUTE + name] = value
        for name, value in state.items():
            is_array = isinstance(value, int | float | np.number | np.bool_ | np.ndarray)
            if not (isinstance(name, str) and is_array and np.asarray(value).dtype.kind in "biufc"):
                raise TypeError(
                    f"{self._method!r} keeps a {type(value).__name__} as {name!r}, so its state "
                    "cannot be stored or sent to a worker. Keep only numbers and NumPy arrays, "
                    "by name, in context.state."
                )
        return {name: np.array(value) for name, value in state.items()}

    def restore(self, snapshot: Mapping[str, np.ndarray]) -> None:
        self._context.state.clear()
        for name, value in snapshot.items():
            if name.startswith(_ATTRIBUTE):
                own = value.copy() if value.ndim else value.item()
                setattr(self._method, name.removeprefix(_ATTRIBUTE), own)
            else:
                self._context.state[name] = np.array(value)
