"""Comparing a converted model with PyMC's own log-density and deterministics."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ppl.graph import Expr, evaluate
from ppl.model import Joint
from ppl.model.joint.joint import finite_support
from ppl.pymc.reference import Reference
from ppl.pymc.tables import ConversionError, converting, describe, is_a
from ppl.pymc.translator import Translator, as_constant

if TYPE_CHECKING:
    from ppl.pymc.conversion import Conversion

POINTS = 3
# How far a point is from the start. It is tried nearer while PyMC has no good answer there.
DISTANCES = (1.0, 0.2, 0.04, 0.008, 0.001)
TOLERANCE = 1e-7  # some of PyMC's constants are of single precision
# Below this log-density, PyMC's graph may have lost its digits, as in log(1 - sigmoid(40)): it
# counts on a compiler that is not run here.
DEEP_TAIL = -15.0


def check_conversion(conversion: Conversion) -> None:
    """Raise a `ConversionError` unless the two models agree at some points around the start."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of numbers at points that the user did not choose
        comparison, rng = _Comparison(conversion), np.random.default_rng(0)
        for number in range(POINTS):
            for distance in DISTANCES:
                state = comparison.state_near_start(rng, distance, moves_discrete=number > 0)
                if comparison.is_settled_at(state, is_last=distance == DISTANCES[-1]):
                    break


class _Coordinates:
    """The graphs of PyMC's transform of a variable that ppl has in other coordinates."""

    def __init__(self, source: Any, rv: Any) -> None:
        transform, inputs = source.rvs_to_transforms[rv], rv.owner.inputs
        self.natural = rv.type()
        self.forward = transform.forward(self.natural, *inputs)
        self.log_jacobian = transform.log_jac_det(source.rvs_to_values[rv], *inputs)


class _Comparison:
    def __init__(self, conversion: Conversion) -> None:
        self.conversion = conversion
        self.source = source = conversion.source
        variables = [*source.basic_RVs, *source.potentials]
        with converting(source.name or "the model"):
            self.joint: Joint = conversion.model.joint()
            self.terms = dict(zip(variables, source.logp(variables, sum=False), strict=True))
            found = conversion.deterministics
            self.derived = dict(zip(found, source.replace_rvs_by_values(found), strict=True))
            self.moved = {rv: _Coordinates(source, rv) for rv in conversion.in_own_coordinates}
            # A start that is not finite is for `sample` to report, as the user may give another.
            self.start = np.nan_to_num(self.joint.start_state(), nan=0, posinf=0, neginf=0)

    def state_near_start(
        self, rng: np.random.Generator, distance: float, moves_discrete: bool
    ) -> np.ndarray:
        state = self.start.copy()
        for slot in self.joint.layout:
            part = state[slot.slice]
            if not slot.is_discrete:
                part += rng.uniform(-distance, distance, slot.size)
            elif moves_discrete and distance > DISTANCES[-1]:
                lowest, count = finite_support(self.joint, slot.natural_name) or (part, 2)
                other = lowest + rng.integers(0, count, slot.size)
                part[:] = np.where(rng.random(slot.size) < distance, other, part)
        return state

    def _point_at(self, state: np.ndarray) -> dict[Any, np.ndarray]:
        """The values of PyMC's value variables."""
        joint, values = self.joint, self.source.rvs_to_values
        parts = joint.layout.split(state)
        for rv, theirs in self.moved.items():
            (natural,) = joint.evaluate([joint.outputs[rv.name]], state)
            reference = Reference({theirs.natural: np.asarray(natural)}, self.conversion.lowered)
            with converting(rv.name):
                parts[values[rv].name] = reference(theirs.forward)
        return {value: np.array(parts[value.name]) for value in self.source.value_vars}

    def is_settled_at(self, state: np.ndarray, is_last: bool) -> bool:
        """Whether the models agree here, at a finite density. Raises if they truly differ."""
        joint, point = self.joint, self._point_at(state)
        reference = Reference(dict(point), self.conversion.lowered)
        theirs = {}
        for variable, graph in (self.terms | self.derived).items():
            try:
                with converting(variable.name):
                    theirs[variable] = reference(graph)
            except ConversionError:  # such as an index out of range, or a singular matrix
                if is_last:
                    raise
                return False

        terms, is_settled = joint.term_values(state), True
        for variable, graph in self.terms.items():
            name, expected = variable.name, theirs[variable]
            if variable in self.moved:
                with converting(name):
                    ours = terms[name] + reference(self.moved[variable].log_jacobian).sum()
            else:
                ours = terms[name] + terms.get(joint.transforms.get(name, ""), 0.0)
            if not _same_density(ours, expected):
                self._blame_an_operation(name, graph, point)
                if is_last or np.all(expected > DEEP_TAIL):
                    self._refuse(name, f"its log-density is {ours} and PyMC's {expected.sum()}")
                is_settled = False
            is_settled &= bool(np.isfinite(ours))

        outputs = [joint.outputs[x.name] for x in self.derived]
        for variable, value in zip(self.derived, joint.evaluate(outputs, state), strict=True):
            if not _same_values(value, theirs[variable]):
                self._blame_an_operation(variable.name, self.derived[variable], point)
                if is_last:
                    self._refuse(variable.name, "its values differ from PyMC's")
                is_settled = False
        return is_settled

    def _blame_an_operation(self, name: str, graph: Any, point: dict[Any, Any]) -> None:
        with converting(name):
            _Audit(dict(point), self.conversion.lowered)(graph)

    def _refuse(self, name: str, difference: str) -> NoReturn:
        family = self.conversion.families.get(name)
        cause = f"as a translation of {family}, " if family else ""
        with converting(name):
            raise ConversionError(f"{cause}{difference} at a test point")


def _same_density(ours: float, theirs: np.ndarray) -> bool:
    total = theirs.sum()
    if not (np.isfinite(total) and np.isfinite(ours)):
        return bool(ours == total or not (ours > -np.inf or total > -np.inf))
    return bool(abs(ours - total) <= TOLERANCE * (np.abs(theirs).sum() + theirs.size + 10))


def _same_values(ours: np.ndarray, theirs: np.ndarray) -> bool:
    if np.shape(ours) != np.shape(theirs):
        return False
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
    return np.allclose(ours, theirs, 10 * TOLERANCE, 1e-10 * scale + 1e-14, equal_nan=True)


class _Audit(Reference):
    """Holds each operation's rule against PyTensor on the same inputs, where no error builds up."""

    def apply(self, node: Any, inputs: list[Any]) -> Sequence[Any]:
        theirs = super().apply(node, inputs)
        arrays = [x for x in (*inputs, *theirs) if isinstance(x, np.ndarray)]
        if is_a(node.op, "CheckAndRaise") or not all(np.isfinite(x).any() for x in arrays):
            return theirs
        constants = [as_constant(*pair) for pair in zip(node.inputs, inputs, strict=True)]
        try:
            results = Translator({}, self.lowered).apply(node, constants)
        except ConversionError:  # it is part of a density that ppl has a family for
            return theirs
        for result, expected in zip(results, theirs, strict=True):
            if isinstance(result, Expr):
                (ours,) = evaluate([result])
                if ours.shape == expected.shape:
                    ours = np.where(np.isfinite(expected), ours, expected)
                if not _same_values(ours, expected):
                    raise ConversionError(
                        f"the rule for the operation {describe(node.op)} does not give PyTensor's "
                        "result at a test point"
                    )
        return theirs
