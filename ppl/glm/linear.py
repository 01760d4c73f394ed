"""Linear predictors and generalised linear models, as models nested in the user's."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from ppl import math as pmath
from ppl.common.arrays import first_offender
from ppl.distributions import Distribution, Flat, Normal
from ppl.glm.design import namespace_of_caller, read_design
from ppl.glm.families import read_family
from ppl.graph import Expr, as_expr, constant_value
from ppl.model import Model
from ppl.model.declare import read_expression

ByLabel = Mapping[str, Any] | None


class LinearComponent(Model):
    """The predictor `y_est = x @ coeffs + offset`, with a variable for each column of `x`.

    The variables take the `labels`: by default a table's column names, or else `x0`, `x1`, ....
    `intercept` adds the column `Intercept`. `priors` maps labels, or "Regressor" for all but the
    intercept, to a `.dist(...)`; the defaults are flat for the intercept and Normal(0, 1000) for
    the rest. `vars` maps labels to variables that exist already. `y` is kept as `y_data`.

    >>> linear = pm.LinearComponent.from_formula("y ~ x", table)
    >>> pm.Laplace("y", linear.y_est, 1.0, observed=linear.y_data)
    """

    default_regressor_prior: Distribution = Normal.dist(0.0, 1000.0)
    default_intercept_prior: Distribution = Flat.dist()

    def __init__(
        self,
        x: Any,
        y: Any = None,
        intercept: bool = True,
        labels: Sequence[str] | None = None,
        priors: ByLabel = None,
        vars: ByLabel = None,
        name: str = "",
        model: Model | None = None,
        offset: Any = 0.0,
    ) -> None:
        super().__init__(name, model)
        design, labels = _read_columns(x, labels)
        priors, vars, names = priors or {}, vars or {}, ["Intercept"] * bool(intercept) + labels
        for key in [*vars, *(key for key in priors if key != "Regressor")]:
            if key not in names:
                raise ValueError(
                    f"There is no coefficient {key!r}, only: {', '.join(names)}. "
                    "Priors of the likelihood's own parameters go to its family."
                )
        shift = read_expression("The offset", offset)
        if shift.shape not in ((), (1,), design.shape[:1]):
            raise ValueError(f"The offset has shape {shift.shape}, for {len(design)} rows.")
        self.coeffs = pmath.stack([self._coefficient(label, priors, vars) for label in names])
        predictor = design @ self.coeffs[1:] + self.coeffs[0] if intercept else design @ self.coeffs
        self.y_est, self.y_data = predictor + shift, y

    def _coefficient(self, label: str, priors: Mapping[str, Any], vars: Mapping[str, Any]) -> Expr:
        default = priors.get("Regressor", self.default_regressor_prior)
        default = self.default_intercept_prior if label == "Intercept" else default
        prior = vars.get(label, priors.get(label, default))
        if label not in vars and label not in priors and not isinstance(prior, Distribution):
            raise TypeError(f"The prior 'Regressor' must be a .dist(...), not {prior!r}.")
        value = self.Var(label, prior) if isinstance(prior, Distribution) else as_expr(prior)
        if value.size != 1:
            raise ValueError(f"The coefficient {label!r} must be a scalar, not {value.shape}.")
        return value.reshape(())

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        priors: ByLabel = None,
        vars: ByLabel = None,
        name: str = "",
        model: Model | None = None,
        offset: Any = 0.0,
        eval_env: int = 0,
    ) -> Self:
        """The predictor of a formula over a table; `GLM.from_formula` explains the arguments."""
        design = read_design(formula, data, namespace_of_caller(eval_env))
        offset = design.complete(offset)
        return cls(design.x, design.y, False, design.labels, priors, vars, name, model, offset)


def _read_columns(x: Any, labels: Sequence[str] | None) -> tuple[Expr, list[str]]:
    if isinstance(x, Mapping):
        labels = list(x) if labels is None else labels
        design = pmath.stack(
            [read_expression(f"The column {k!r}", v) for k, v in x.items()], axis=1
        )
    else:
        if labels is None and len(getattr(x, "columns", ())):
            labels = list(x.columns)
        elif labels is None and hasattr(x, "index") and getattr(x, "name", None):
            labels = [x.name]
        design = read_expression("x", x)
    design = pmath.floatX(design[:, None] if design.ndim == 1 else design)
    if design.ndim != 2:
        raise ValueError(f"x must have a row for each observation, but has shape {design.shape}.")
    count = design.shape[1]
    names = [f"x{i}" for i in range(count)] if labels is None else list(map(str, labels))
    if len(names) != count:
        raise ValueError(f"There are {len(names)} labels for {count} columns of x.")
    if (known := constant_value(design)) is not None:
        for label, column in zip(names, known.T, strict=True):
            if not np.isfinite(column).all():
                offender = first_offender(~np.isfinite(column), column)
                raise ValueError(f"The column {label!r} must be finite, but holds {offender}.")
    return design, names


class GLM(LinearComponent):
    """A `LinearComponent` and the observed variable `y`, whose likelihood is `family`.

    `family` is "normal", "student", "binomial", "poisson", "negative_binomial", or one of
    `pm.glm.families`. `y_est` is the observed variable, and `predictor` the linear predictor.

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
        family = read_family(family)
        if y is None:
            raise ValueError("A GLM needs a response: in a formula, it stands before the `~`.")
        if np.shape(y)[1:] == (1,):
            y = read_expression("y", y)[:, 0]
        super().__init__(x, y, intercept, labels, priors, vars, name, model, offset)
        self.predictor = self.y_est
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

        Coefficients are named as the columns of the design matrix: `x`, `C(group)[T.b]`. Rows with
        a gap are left out, with a warning. A formula may run Python code, and sees the names of
        the caller, or of the frame `eval_env` levels above it.
        """
        design = read_design(formula, data, namespace_of_caller(eval_env))
        family = copy.copy(read_family(family))
        family.priors = {
            key: value if isinstance(value, Distribution) else design.complete(value)
            for key, value in family.priors.items()
        }
        offset = design.complete(offset)
        return cls(
            design.x, design.y, False, design.labels, priors, vars, family, name, model, offset
        )


def glm(formula: str, data: Any, **options: Any) -> GLM:
    """`GLM.from_formula`, under its name in early PyMC3.

    >>> pm.glm.glm("y ~ x", table)
    """
    return GLM.from_formula(formula, data, eval_env=1, **options)
