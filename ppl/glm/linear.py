"""Linear predictors and generalised linear models, as models nested in the user's."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from ppl import math as pmath
from ppl.common.errors import naming
from ppl.common.rows import along_rows
from ppl.common.seeds import RandomSeed
from ppl.distributions import Binomial, Distribution
from ppl.glm import prediction
from ppl.glm.arguments import (
    check_bounds_the_intercept,
    check_priors,
    is_numeric,
    read_columns,
    rows_of,
    with_values,
)
from ppl.glm.defaults import Scales
from ppl.glm.design import Design, namespace_of_caller, read_design
from ppl.glm.effects import group_effects
from ppl.glm.families import read_family
from ppl.glm.prediction import NewVariables
from ppl.graph import Expr, as_expr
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
        design, labels = read_columns(x, labels, rows)
        y, offset = along_rows("y", y, rows, "x"), along_rows("The offset", offset, rows, "x")
        priors, vars, names = priors or {}, vars or {}, ["Intercept"] * bool(intercept) + labels
        self._groups = group_effects(terms, names)
        check_priors(priors, vars, names, self._groups)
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
            if y is None or (self._link is None and not is_numeric(y))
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
        family = with_values(family, lambda key, value: along_rows(key, value, rows, "x"))
        # Successes are on no scale of the predictor, whatever the link.
        self._link = pmath.sigmoid if family.likelihood is Binomial else family.link
        has_intercept = intercept or "Intercept" in list(() if labels is None else labels)
        is_given = "Intercept" in {**(priors or {}), **(vars or {})}
        if has_intercept and not is_given and self.default_intercept_prior is None:
            check_bounds_the_intercept(family, y)
        super().__init__(x, y, intercept, labels, priors, vars, name, model, offset)
        self._family = family = family.suited_to(self._scales, self._labels)
        if (design := self._design) is not None and design.index is not None and y.ndim == 1:
            import pandas as pd

            # Forecasts and walks forward read the order of time from the rows' labels.
            y = pd.Series(y.eval(), design.index[design.rows])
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
        """The GLM of a formula such as `y ~ x * C(group)` over a DataFrame or a dict of columns.

        Coefficients are named as the columns of the design matrix: `x`, `C(group)[T.b]`. A group
        term `(1 + x | g)` adds `1|g` and `x|g`, with `1|g_sd`, `x|g_sd` and `g_corr`, and
        `offset(z)` adds `z` as it is. Rows with a gap are left out, with a warning. A formula may
        run Python code, and sees the names of the caller, or of the frame `eval_env` levels above.
        """
        design = read_design(formula, data, namespace_of_caller(eval_env))
        family = with_values(read_family(family), design.complete)
        offset = design.complete("The offset", offset)
        return cls(
            design, design.y, False, design.labels, priors, vars, family, name, model, offset
        )

    def _outcomes(
        self, predictor: Expr, design: Design, new: NewVariables, parameters: Mapping[str, Any]
    ) -> dict[str, Callable[[], Expr]]:
        family, name = self._family, self.observed_RVs[0].name
        others = {key: value for key, value in parameters.items() if key not in family.priors}

        def response() -> Expr:
            values = {family.parent: family.link(predictor)}
            for key, fitted in family.parameters(self).items():
                values[key] = prediction.for_new_rows(key, parameters.get(key), fitted, design)
            with naming(name):
                return new.add(name, family.likelihood.dist(**values))

        outcomes = super()._outcomes(predictor, design, new, others)
        return outcomes | {family.parent: lambda: family.link(predictor), name: response}
