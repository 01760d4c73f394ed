"""A model as it was fitted, and variants of it that `sample` can take. The model stays as it is."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.model import Joint, Model, Snapshot, modelcontext
from ppl.model.fingerprint import fingerprint
from ppl.model.joint.batches import evaluate_draws
from ppl.model.joint.joint import FrozenModel
from ppl.model.joint.resolver import fresh_leaf
from ppl.model.variables import RandomVariable, TransformedVariable
from ppl.trace import select
from ppl.trace.export import origin_under
from ppl.trace.fitted import Fitted
from ppl.trace.origin import Origin


class Variant(Model):
    """A model's names and dimensions, over a `Joint` with other data or terms."""

    _frozen: tuple[FrozenModel, Snapshot, int]

    @classmethod
    def of(cls, model: Model, joint: Joint) -> Variant:
        variant, variables = object.__new__(cls), {x.name: x for x in joint.contents.variables}
        vars(variant).update(vars(model))
        variant.named_vars = variables | {
            name: x
            for name, x in model.named_vars.items()
            if not isinstance(x, RandomVariable)
            if not isinstance(x, TransformedVariable) or x.variable.name in variables
        }
        variant._frozen, variant._joint = (joint.contents, joint.snapshot(), 0), joint
        return variant

    def _freeze(self) -> tuple[FrozenModel, Snapshot, int]:
        return self._frozen


def joint_of(model: Model, contents: FrozenModel) -> Joint:
    if contents is model.contents():
        return model.joint()
    return Joint(contents, Snapshot(contents, model.dims))


def as_fitted(trace: Any, model: Model | None) -> tuple[Model, FrozenModel]:
    """The trace's model, and its variables and data as they were at the fit."""
    if isinstance(trace, Model):
        raise TypeError("Expected draws, but got a Model. Pass the trace that pm.sample returns.")
    own = getattr(trace, "model", None)
    model = modelcontext(own if model is None and isinstance(own, Model) else model)
    if not model.observed_RVs:
        return model, model.contents()
    snapshot = trace.origin.likelihood if model is own else None
    if not hasattr(snapshot, "_contents"):  # which a pickle leaves out
        then: Any = Fitted(trace).fingerprint
        if then and then.get("interventions") != fingerprint(model).get("interventions"):
            raise ValueError(
                "The model has other interventions than the fit had, so these are not its draws. "
                "Sample the model that pm.do returned, and pass that trace."
            )
        snapshot = origin_under(model, trace).snapshot()
    return model, snapshot._contents  # type: ignore[union-attr]


def states_of(trace: Any, joint: Joint, most: int | None = None) -> np.ndarray:
    """The draws as states `(chains, draws, size)`, thinned to about `most` in all."""
    found, origin = select(trace, include_transformed=True), Origin(coords=joint.contents.coords)
    batch = next(iter(found.values())).source.shape[:2]
    step = max(1, batch[0] * batch[1] // most) if most else 1
    batch, values = (batch[0], -(-batch[1] // step)), dict[Any, np.ndarray]()
    for unknown in joint.parameters:
        variable, leaf = unknown.variable, unknown.leaf
        name = leaf.name if leaf.name in found else variable.name
        if name not in found:
            raise ValueError(f"The trace has no draws of '{name}', a free variable of the model.")
        like = leaf if name == leaf.name else unknown.natural
        draws = found[name].arranged(variable.dims or (), origin.coords)
        if draws.shape != like.shape:
            raise ValueError(
                f"'{name}' has shape {like.shape} in the model but {draws.shape} in the trace."
            )
        values[leaf] = np.asarray(draws.source[:, ::step])
        if name != leaf.name and unknown.transform is not None:
            natural = fresh_leaf(name, like.shape, like.dtype)
            (forward,) = joint.resolve([unknown.transform.forward(natural)])
            given = {x: values[x] for x in values if x is not leaf} | {natural: values[leaf]}
            values[leaf] = evaluate_draws({name: forward}, given, batch)[name]
    parts = [x.reshape(*batch, leaf.size) for leaf, x in values.items()]
    return np.concatenate([np.empty((*batch, 0)), *parts], axis=2, dtype=float)


def free_names(joint: Joint) -> list[str]:
    """What a refit records: the free variables on both scales, and no deterministics."""
    return list(dict.fromkeys([*joint.values, *joint.naturals]))
