"""Generalised linear models: a linear predictor and a likelihood."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from ppl import math as pmath
from ppl.common.errors import naming
from ppl.common.rows import along_rows
from ppl.distributions import Binomial, Distribution
from ppl.glm import prediction
from ppl.glm.defaults import present
from ppl.glm.design import Design, namespace_of_caller, read_design
from ppl.glm.families import Family, read_family
from ppl.glm.linear import ByLabel, LinearComponent, rows_of
from ppl.glm.prediction import NewVariables
from ppl.graph import Expr, constant_value
from ppl.model import Model
from ppl.model.declare import read_expression


class GLM(LinearComponent):
    """A `LinearComponent` and the observed variable `y`, whose likelihood is `family`.

    `family` is "normal", "student", "binomial", "poisson", "negative_binomial", or one of
    `pm.glm.families`. `y_est` is the observed variable, and `predictor` the linear predictor.
    If a coefficient is called `y` or `sd`, the family's variable is `response_y` or `response_sd`.

    >>> with pm.Model():
    ...     pm.GLM.from_formula("switched ~ distance + C(region)", table, family="binomial")
    ...     trace = pm.sample()
    """

    def __init__(
        self,
        x: Any,
        y: Any,
        intercept: bool = True,
        labels: Sequence[str] | None = None,
        priors: ByLabel = None,
        vars: ByLabel = None,
        family: Any = "normal",
        name: str = "",
        model: Model | None = None,
        offset: Any = 0.0,
    ) -> None:
        family, rows = read_family(family), rows_of(x)
        if y is None:
            raise ValueError("A GLM needs a response: in a formula, it stands before the `~`.")
        y = read_expression("y", along_rows("y", y, rows, "x"))
        y = y[:, 0] if y.shape[1:] == (1,) else y
        family = _with_values(family, lambda key, value: along_rows(key, value, rows, "x"))
        # Successes are on no scale of the predictor, whatever the link.
        self._link = pmath.sigmoid if family.likelihood is Binomial else family.link
        has_intercept = intercept or "Intercept" in list(() if labels is None else labels)
        is_given = "Intercept" in {**(priors or {}), **(vars or {})}
        if has_intercept and not is_given and self.default_intercept_prior is None:
            _check_bounds_the_intercept(family, y)
        super().__init__(x, y, intercept, labels, priors, vars, name, model, offset)
        self._family = family = family.suited_to(self._scales, self._labels)
        self.y_est = family.create_likelihood("", self.predictor, y, model=self)

    @classmethod
    def from_formula(  # type: ignore[override]
        cls,
        formula: str,
        data: Any,
        priors: ByLabel = None,
        vars: ByLabel = None,
        family: Any = "normal",
        name: str = "",
        model: Model | None = None,
        offset: Any = 0.0,
        eval_env: int = 0,
    ) -> Self:
        """The GLM of a formula such as "y ~ x * C(group)" over a DataFrame or a dict of columns.

        Coefficients are named as the columns of the design matrix: `x`, `C(group)[T.b]`. A group
        term `(1 + x | g)` adds `1|g` and `x|g`, with `1|g_sd`, `x|g_sd` and `g_corr`, and
        `offset(z)` adds `z` as it is. Rows with a gap are left out, with a warning. A formula may
        run Python code, and sees the names of the caller, or of the frame `eval_env` levels above.
        """
        design = read_design(formula, data, namespace_of_caller(eval_env))
        family = _with_values(read_family(family), design.complete)
        offset = design.complete("The offset", offset)
        return cls(
            design, design.y, False, design.labels, priors, vars, family, name, model, offset
        )

    def _outcomes(
        self, predictor: Expr, design: Design, new: NewVariables, parameters: Mapping[str, Any]
    ) -> dict[str, Callable[[], Expr]]:
        family, name = self._family, self.y_est.name
        others = {key: value for key, value in parameters.items() if key not in family.priors}

        def response() -> Expr:
            values = {family.parent: family.link(predictor)}
            for key, fitted in family.parameters(self).items():
                values[key] = prediction.for_new_rows(key, parameters.get(key), fitted, design)
            with naming(name):
                return new.add(name, family.likelihood.dist(**values))

        outcomes = super()._outcomes(predictor, design, new, others)
        return outcomes | {family.parent: lambda: family.link(predictor), name: response}


def _with_values(family: Family, read: Callable[[str, Any], Any]) -> Family:
    """A copy whose parameters, but for distributions, have passed through `read`."""
    other = copy.copy(family)
    other.priors = {
        key: value if isinstance(value, Distribution) else read(f"The family's {key}", value)
        for key, value in family.priors.items()
    }
    return other


def _check_bounds_the_intercept(family: Family, y: Expr) -> None:
    """Under a flat prior, counts that are all at one end leave the intercept no posterior."""
    counts, trials = constant_value(y), family.priors.get("n")
    if counts is None or not getattr(family.likelihood, "discrete", False):
        return
    ends: list[Any] = [0]
    if trials is not None and not isinstance(trials, Distribution):
        ends.append(present(read_expression("n", trials)))
    for end in ends:
        if np.shape(end) in ((), counts.shape) and np.all((counts == end) | np.isnan(counts)):
            raise ValueError(
                f"The response is {'0' if end is ends[0] else 'a success'} in every row, so the "
                "data do not bound the intercept. Give it a prior, such as "
                "priors={'Intercept': pm.Normal.dist(0, 2.5)}."
            )
