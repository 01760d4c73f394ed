"""Linear predictors and generalised linear models, as models nested in the user's."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from ppl import math as pmath
from ppl.common.arrays import first_offender
from ppl.common.rows import along_rows, row_index
from ppl.distributions import Binomial, Distribution
from ppl.glm.defaults import Scales, present
from ppl.glm.design import namespace_of_caller, read_design
from ppl.glm.families import Family, read_family
from ppl.glm.table import first_index
from ppl.graph import Expr, as_expr, constant_value
from ppl.model import Model
from ppl.model.declare import read_expression

ByLabel = Mapping[str, Any] | None


class LinearComponent(Model):
    """The predictor `y_est = x @ coeffs + offset`, with a variable for each column of `x`.

    The variables take the `labels`: by default a table's column names, or else `x0`, `x1`, ....
    `intercept` adds the column `Intercept`. `priors` maps labels, or "Regressor" for all but the
    intercept, to a `.dist(...)`; the defaults are flat for the intercept, and wide on the
    scale of the data for the rest. `vars` maps labels to variables that exist already. `y` is kept
    as `y_data`. Rows are matched by label, if they have labels.

    >>> linear = pm.LinearComponent.from_formula("y ~ x", table)
    >>> pm.Laplace("y", linear.y_est, 1.0, observed=linear.y_data)
    """

    default_regressor_prior: Distribution | None = None
    default_intercept_prior: Distribution | None = None
    _link: Any = None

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
        rows = _rows_of(x)
        design, labels = _read_columns(x, labels, rows)
        y, offset = along_rows("y", y, rows, "x"), along_rows("The offset", offset, rows, "x")
        priors, vars, names = priors or {}, vars or {}, ["Intercept"] * bool(intercept) + labels
        for key in [*vars, *(key for key in priors if key != "Regressor")]:
            if key not in names:
                raise ValueError(
                    f"There is no coefficient {key!r}, only: {', '.join(names)}. "
                    "Priors of the likelihood's own parameters go to its family."
                )
        shift = read_expression("The offset", offset)
        if shift.shape not in ((), (1,), design.shape[:1]):
            raise ValueError(f"The offset has shape {shift.shape}, for {design.shape[0]} rows.")
        if len(set(names)) < len(names):
            twice = next(label for label in names if names.count(label) > 1)
            raise ValueError(f"Two coefficients are called {twice!r}; rename the column.")
        response = (
            None
            if y is None or (self._link is None and not _is_numeric(y))
            else read_expression("y", y)
        )
        self._scales = Scales(design, response, shift, self._link, "Intercept" in names)
        self._labels = names
        columns = enumerate(names, -bool(intercept))
        self.coeffs = pmath.stack([self._coefficient(x, i, priors, vars) for i, x in columns])
        predictor = design @ self.coeffs[1:] + self.coeffs[0] if intercept else design @ self.coeffs
        self.y_est, self.y_data = predictor + shift, y

    def _default_prior(self, label: str, column: int, priors: Mapping[str, Any]) -> Any:
        if label == "Intercept":
            return self.default_intercept_prior or self._scales.intercept()
        prior = priors.get("Regressor", self.default_regressor_prior)
        return self._scales.coefficient(column) if prior is None else prior

    def _coefficient(
        self, label: str, column: int, priors: Mapping[str, Any], vars: Mapping[str, Any]
    ) -> Expr:
        given = {**priors, **vars}
        prior = given[label] if label in given else self._default_prior(label, column, priors)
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
        offset = design.complete("The offset", offset)
        return cls(design.x, design.y, False, design.labels, priors, vars, name, model, offset)


def _rows_of(x: Any) -> Any:
    return first_index(x.values()) if isinstance(x, Mapping) else row_index(x)


def _is_numeric(y: Any) -> bool:
    try:
        read_expression("y", y)
    except (TypeError, ValueError):
        return False
    return True


def _read_columns(x: Any, labels: Sequence[str] | None, rows: Any) -> tuple[Expr, list[str]]:
    if isinstance(x, Mapping):
        labels = list(x) if labels is None else labels
        named = {f"The column {key!r}": value for key, value in x.items()}
        columns = [read_expression(k, along_rows(k, v, rows, "x")) for k, v in named.items()]
        design = pmath.stack(columns, axis=1)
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
        family, rows = read_family(family), _rows_of(x)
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
        self.predictor = self.y_est
        family = family.suited_to(self._scales, self._labels)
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
        family = _with_values(read_family(family), design.complete)
        offset = design.complete("The offset", offset)
        return cls(
            design.x, design.y, False, design.labels, priors, vars, family, name, model, offset
        )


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
