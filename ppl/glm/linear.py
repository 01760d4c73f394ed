"""Linear predictors, as models nested in the user's."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from ppl import math as pmath
from ppl.common.rows import along_rows, row_index
from ppl.common.seeds import RandomSeed
from ppl.distributions import Distribution
from ppl.glm import prediction
from ppl.glm.defaults import Scales
from ppl.glm.design import Design, check_finite, namespace_of_caller, read_design
from ppl.glm.effects import GroupEffects, group_effects
from ppl.glm.prediction import NewVariables
from ppl.glm.table import first_index
from ppl.graph import Expr, as_expr, constant_value
from ppl.model import Model
from ppl.model.declare import read_expression
from ppl.model.joint.layout import as_list
from ppl.trace import Predictive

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
    _design: Design | None = None  # of its formula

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
        if isinstance(x, Design):
            self._design, x = x, x.x
        terms = [] if self._design is None else list(self._design.groups.values())
        rows = rows_of(x)
        design, labels = _read_columns(x, labels, rows)
        y, offset = along_rows("y", y, rows, "x"), along_rows("The offset", offset, rows, "x")
        priors, vars, names = priors or {}, vars or {}, ["Intercept"] * bool(intercept) + labels
        self._groups = group_effects(terms, names)
        _check_priors(priors, vars, names, self._groups)
        self._offset = shift = read_expression("The offset", offset)
        if shift.shape not in ((), (1,), design.shape[:1]):
            raise ValueError(f"The offset has shape {shift.shape}, for {design.shape[0]} rows.")
        if self._design is not None and self._design.offset is not None:
            shift = shift + self._design.offset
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
        coeffs = [self._coefficient(x, i, priors, vars) for i, x in columns]
        self.coeffs = pmath.stack(coeffs) if coeffs else as_expr(np.zeros(0))
        predictor = design @ self.coeffs[1:] + self.coeffs[0] if intercept else design @ self.coeffs
        for group, term in zip(self._groups, terms, strict=True):
            group.declare(self, term.z, self._scales, {**priors, **vars})
            predictor = predictor + group.contribution(term)
        self.y_est, self.y_data = predictor + shift, y
        self.predictor = self.y_est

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
        return cls(design, design.y, False, design.labels, priors, vars, name, model, offset)

    def predict(
        self,
        trace: Any,
        data: Any,
        var_names: Any = None,
        *,
        group_effects: Any = True,
        offset: Any = None,
        random_seed: RandomSeed = None,
        **parameters: Any,
    ) -> Predictive:
        """Draws at the rows of a new table, as a dict of `(samples, rows)` arrays.

        `var_names` are among "predictor" and, for a GLM, its family's "mu" or "p", and its observed
        variable, which is the default. Knots, centres and categories are those of the fit. A group
        that it has not seen is drawn from the population, once for all its rows in each draw.
        `group_effects` is False to set all such effects to zero, or lists the groupings to keep.

        Give `offset`, and the family's `parameters` such as `n`, if the fit had one for each row.
        The result's `.predictions` is labelled by the table's index. The model stays as it is.

        >>> glm.predict(trace, {"x": [0.5, 1.5], "g": ["a", "new"]})["y"]
        """
        if self._design is None:
            raise TypeError(
                "predict needs a model from a formula. With a matrix, hold it in pm.Data, and "
                "call pm.set_data and pm.sample_posterior_predictive."
            )
        prediction.check_same_table(trace, self.root, self.predictor)
        design = self._design.at(data, prediction.chosen_groupings(group_effects, self._groups))
        new = NewVariables(self)
        predictor = sum(new.group_effects(design, self._groups), as_expr(design.x) @ self.coeffs)
        predictor += prediction.for_new_rows("offset", offset, self._offset, design)
        predictor += 0.0 if design.offset is None else design.offset
        outcomes = self._outcomes(predictor, design, new, parameters)
        names = list(outcomes)[-1:] if var_names is None else as_list(var_names)
        names = [getattr(name, "name", name) for name in names]
        if not names or not set(names) <= set(outcomes):
            raise ValueError(f"var_names takes some of {list(outcomes)}, not {names}.")
        targets = {name: outcomes[name]() for name in names}
        return prediction.draw(targets, design, trace, self.root, random_seed)

    def _outcomes(
        self, predictor: Expr, design: Design, new: NewVariables, parameters: Mapping[str, Any]
    ) -> dict[str, Callable[[], Expr]]:
        """What can be predicted, with the default last."""
        if parameters:
            raise TypeError(f"predict() has no argument {next(iter(parameters))!r}.")
        return {"predictor": lambda: predictor}


def _check_priors(
    priors: Mapping[str, Any], vars: Mapping[str, Any], names: list[str], groups: list[GroupEffects]
) -> None:
    names = [*names, *(name for group in groups for name in group.hyperparameters)]
    shared = ["Regressor", "Group"] if groups else ["Regressor"]
    for key in [*vars, *(key for key in priors if key not in shared)]:
        if key not in names:
            raise ValueError(
                f"There is no coefficient {key!r}, only: {', '.join(names)}. "
                "Priors of the likelihood's own parameters go to its family."
            )
    for group in groups:
        group.check({**priors, **vars})


def rows_of(x: Any) -> Any:
    if isinstance(x, Design):
        return None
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
            check_finite(f"The column {label!r}", column)
    return design, names
