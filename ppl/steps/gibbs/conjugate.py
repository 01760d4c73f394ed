"""Gibbs sampling: each variable in turn is drawn from its conditional distribution."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ppl.graph import Placeholder, substitute
from ppl.model import Density, Joint, Model, modelcontext
from ppl.model.joint.joint import finite_support
from ppl.native import Library
from ppl.native.struct import Borrowed
from ppl.steps.chain import Chain
from ppl.steps.constrained import NaturalScale, NaturalTransition
from ppl.steps.gibbs.finite import FiniteSweep
from ppl.steps.gibbs.state import CONJUGATE
from ppl.steps.protocol import StepMethod, Transition
from ppl.steps.sweep import blocks as sweep
from ppl.steps.sweep.state import EXACT
from ppl.structure.conjugacy import (
    FAMILIES,
    MAX_VALUES,
    Conditional,
    NoConditional,
    find_conditional,
    on_natural_scale,
)

KERNELS = Library("ppl.steps.gibbs.conjugate_kernel")

Starter = Callable[[Chain], list[Transition]]


class Gibbs(StepMethod):
    """Draws each variable in turn, in model order, from its distribution given all the others.

    Parameters
    ----------
    vars : the variables to sample; by default all free ones.
    conditionals : a dict from a variable or its name to `f(point, rng)`, which returns a draw on
        the natural scale; `point` has every free variable by name. The other variables get an
        exact conditional that is found in the graph and runs as machine code: Beta, Gamma,
        inverse-Gamma, Dirichlet, Normal, multivariate Normal, or any on a small finite support.

    >>> trace = pm.sample(step=pm.Gibbs())
    """

    libraries = (sweep.KERNELS, KERNELS)

    def __init__(
        self,
        vars: Any = None,
        conditionals: Mapping[Any, Callable[..., Any]] | None = None,
        model: Model | None = None,
    ) -> None:
        model = modelcontext(model)
        super().__init__(vars, model)
        if conditionals is not None and not isinstance(conditionals, Mapping):
            raise TypeError(
                f"conditionals must be a dict of functions by name, not {conditionals!r}"
            )
        self.conditionals: dict[str, Callable[..., Any]] = {}
        for key, function in (conditionals or {}).items():
            (variable,) = model.free_variables([key])
            if getattr(key, "name", key) != variable.name:
                raise ValueError(f"conditionals work on the natural scale: name '{variable.name}'")
            if variable not in set(self.vars):
                raise ValueError(f"'{variable.name}' has a conditional, but is not among vars")
            if not callable(function):
                raise TypeError(f"the conditional of '{variable.name}' must be f(point, rng)")
            self.conditionals[variable.name] = function
        self._analysis = self._analyse(model.joint())

    def _analyse(self, joint: Joint) -> tuple[Joint, Joint, dict[str, Conditional]]:
        natural, found = on_natural_scale(joint), {}
        for variable in self.vars:
            if variable.name in self.conditionals:
                continue
            try:
                if not variable.is_discrete:
                    found[variable.name] = find_conditional(natural, variable.name)
                elif (support := finite_support(joint, variable.name)) is None:
                    raise NoConditional("its values are not a fixed, finite range")
                elif support[1].max(initial=0) > MAX_VALUES:
                    raise NoConditional(f"it has more than {MAX_VALUES:,} values")
            except NoConditional as reason:
                other = "Metropolis" if variable.is_discrete else "NUTS"
                raise ValueError(
                    f"Gibbs finds no exact conditional for '{variable.name}': {reason}. Sample it "
                    f"with pm.{other}([{variable.name}]) and leave it out of vars, or pass "
                    f"conditionals={{'{variable.name}': f}}."
                ) from None
        return joint, natural, found

    def prepare(self, joint: Joint, backend: str) -> list[Starter]:
        is_current = self._analysis[0] is joint
        _, natural, found = self._analysis if is_current else self._analyse(joint)
        starters: list[Starter] = []
        for variable in self.vars:
            name = variable.name
            if name in self.conditionals:
                scale = NaturalScale(joint, natural, [variable], backend)
                starters.append(functools.partial(self._start_users, name, scale))
            elif name in found:
                starters.append(_Conjugate(joint, natural, variable, found[name], backend).start)
            else:
                values = FiniteSweep.of(self, joint, backend, [variable])
                starters.append(functools.partial(_start_finite, values))
        return starters

    def start(self, prepared: list[Starter], chain: Chain) -> Transition:
        return sweep.InSequence([part for starter in prepared for part in starter(chain)])

    def _start_users(self, name: str, scale: NaturalScale, chain: Chain) -> list[Transition]:
        return [NaturalTransition(scale, chain, functools.partial(self._draw_users, name))]

    def _draw_users(self, name: str, chain: NaturalTransition) -> None:
        here, source = chain.values(), f"the conditional of '{name}'"
        drawn = self.conditionals[name](chain.point(here), chain.rng)
        there = chain.changed(here, {name: drawn}, source)
        if math.isfinite(chain.logp(there)) and chain.move(there):
            return
        # NumPy's draws from vague Gammas and Betas round to 0 or 1, which no transform reaches.
        slot = chain.scale.layout[name]
        if not slot.is_discrete:
            own = there[slot.slice]
            own[(own >= 0) & (own < 1e-280)], own[own == 1] = 1e-280, 1 - 2.0**-50
        if not (math.isfinite(chain.logp(there)) and chain.move(there)):
            raise ValueError(f"{source} gave {drawn!r}, which is impossible under the model")


def _start_finite(values: FiniteSweep, chain: Chain) -> list[Transition]:
    return values.transitions(EXACT)


class _ConjugateTransition(Transition):
    @property
    def calls_python(self) -> bool:
        return False  # but to raise an error


class _Conjugate:
    """A conditional's parameters, and the map from its draws to the state, as machine code."""

    def __init__(
        self, joint: Joint, natural: Joint, variable: Any, conditional: Conditional, backend: str
    ) -> None:
        self.name, self.family, self.shape = (
            variable.name,
            conditional.family,
            conditional.probe.shape,
        )
        on_state = {natural.values[name]: value for name, value in joint.naturals.items()}
        parameters = substitute([conditional.first, conditional.second], on_state)
        function = sweep.compile_on_state(joint, [conditional.probe], parameters, backend)
        self.density = Density(function, joint.layout[variable].indices, joint.layout.size, False)

        drawn = Placeholder(self.name, self.shape)
        free = variable if variable.transformed is None else variable.transformed
        encoded = substitute(natural.resolve([free]), on_state | {natural.values[self.name]: drawn})
        self.encode = sweep.compile_on_state(joint, [drawn], encoded, backend)

    def start(self, chain: Chain) -> list[Transition]:
        count, is_joint = math.prod(self.shape), self.family == "MvNormal"
        transition = _ConjugateTransition(
            KERNELS.address("step"),
            CONJUGATE,
            self.density,
            family=FAMILIES.index(self.family),
            count=count,
            row_length=self.shape[-1] if self.shape else 1,
            probe=np.zeros(count) if is_joint else np.ones(count),
            parameters=2 * count,
            factor=Borrowed(np.zeros(count**2 if is_joint else 0)),
            value=count,
            x=self.density.size,
            encode=self.encode.address,
            encode_data=self.encode.data_address,
            encode_work=Borrowed(self.encode.new_workspace()),
        )
        transition.state["complain"] = transition.callback(self._complain)
        return [transition]

    def _complain(self) -> None:
        raise ValueError(
            f"The {self.family} conditional of '{self.name}' is improper or overflows: nothing in "
            "the model pins some of its elements down. Give it a proper, less vague prior."
        )
