"""Draws for the rows of a new table, from expressions beside the model, which stays as it is."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl.common.labels import as_index
from ppl.common.seeds import RandomSeed, generator
from ppl.distributions import Distribution, Normal
from ppl.glm.design import Design, check_finite
from ppl.glm.effects import GroupEffects
from ppl.graph import Expr, constant_value, toposort
from ppl.inference.prediction.posterior import Posterior
from ppl.model import Model
from ppl.model.declare import free_variable, read_expression
from ppl.model.fingerprint import constant_arrays
from ppl.trace import Draws, Predictive
from ppl.trace.fitted import Fitted


def chosen_groupings(choice: Any, groups: Sequence[GroupEffects]) -> list[str]:
    known = list(dict.fromkeys(x.grouping.name for x in groups))
    if isinstance(choice, bool | np.bool_):
        return known if choice else []
    chosen = list(choice) if isinstance(choice, list | tuple | set) else [choice]
    if not all(name in known for name in chosen):
        raise ValueError(f"group_effects takes True, False or some of {known}, not {choice!r}.")
    return chosen


def for_new_rows(keyword: str, given: Any, fitted: Expr, design: Design) -> Expr:
    """The value that was `given` for a keyword, or else the fit's if that suits any row."""
    if given is None:
        if fitted.ndim:
            raise ValueError(
                f"The fit had a value of `{keyword}` for each row, so pass {keyword}=... for the "
                "new rows."
            )
        return fitted
    value = read_expression(f"`{keyword}`", design.complete(f"`{keyword}`", given))
    if value.shape not in ((), (1,), design.rows.shape):
        raise ValueError(f"`{keyword}` has shape {value.shape}, for {len(design.index)} rows.")
    if (known := constant_value(value)) is not None:
        check_finite(f"`{keyword}`", known)
    return value


class NewVariables:
    """Random variables that `model` does not list, and that are drawn after its own."""

    def __init__(self, model: Model) -> None:
        self._model, self._position = model, len(model.root.named_vars)

    def add(self, name: str, distribution: Distribution) -> Expr:
        variable = free_variable(f"{name} for the new rows", distribution, None, None)
        self._position += 1
        variable.model, variable.position = self._model, self._position
        return variable

    def group_effects(self, design: Design, groups: Sequence[GroupEffects]) -> list[Expr]:
        """Each term's share of the predictor, with one draw for each group that is new."""
        shares = []
        for place, own in design.groups.items():
            shape, noise = (own.membership.n_new, len(own.labels)), None
            if own.membership.n_new:
                noise = self.add(groups[place].names[0], Normal.dist(0.0, 1.0, shape=shape))
            shares.append(groups[place].contribution(own, noise))
        return shares


def check_same_table(trace: Any, model: Model, predictor: Expr) -> None:
    """Another table gives other knots, centres and levels, and so other coefficients."""
    if (record := Fitted(trace).fingerprint) is None:
        return
    arrays = constant_arrays(model.contents())
    if not {arrays[x] for x in toposort([predictor]) if x in arrays} <= set(record["constants"]):
        raise ValueError(
            "The trace was fitted to another table or formula than this model has. Build the "
            "model on the table of the fit, and give the new table to `predict`."
        )


def draw(
    targets: Mapping[str, Expr], design: Design, trace: Any, model: Model, seed: RandomSeed
) -> Predictive:
    """The targets for each draw of the trace, and for all the rows of the table."""
    posterior = Posterior(trace, model)
    values = posterior.predict(targets, None, generator(seed, "prediction"))
    if len(design.rows) < len(design.index):
        for name, array in values.items():
            values[name] = np.full((posterior.size, len(design.index)), np.nan)
            values[name][:, design.rows] = array
    rows, result = {"row": as_index(design.index)}, Predictive(values, {})
    by_chain = {name: x.reshape(*posterior.batch, -1) for name, x in values.items()}
    result.add_groups({"predictions": {k: Draws(k, x, ["row"], rows) for k, x in by_chain.items()}})
    return result
