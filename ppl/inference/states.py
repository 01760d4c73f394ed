"""The hidden states of a Markov model, drawn after sampling."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.common.memory import check_result_size
from ppl.common.seeds import RandomSeed, generator
from ppl.distributions.families.hidden_markov import HiddenMarkov
from ppl.graph import Expr, evaluate_batch, leaves, stabilise
from ppl.inference.prediction.posterior import Posterior, model_of
from ppl.model import Model
from ppl.model.joint.batches import chunks
from ppl.model.joint.joint import Joint
from ppl.model.joint.terms import Term
from ppl.model.snapshot import draws_of


def sample_states(
    trace: Any,
    var: Any = None,
    model: Model | None = None,
    keep_size: bool = False,
    random_seed: RandomSeed = None,
) -> np.ndarray:
    """One path of a `HiddenMarkov` variable's states for each posterior draw, given its values.

    The result has shape `(draws, times)`, chain after chain, or with `keep_size`
    `(chains, draws, times)`. `var` is the variable or its name, and is needed only if the model
    has several. `trace` is as for `sample_posterior_predictive`.

    >>> turbulent = (pm.sample_states(trace, random_seed=1) == 1).mean(axis=0)
    """
    model = model_of(trace, model)
    posterior, contents = Posterior(trace, model), model.contents()
    rng = generator(random_seed, "hidden states")
    joint = Joint(contents, untransformed={variable.name for variable in contents.variables})
    term = _chosen(joint, var)
    assert isinstance(term.distribution, HiddenMarkov)
    noise = term.distribution.gumbel_noise()
    inputs = term.distribution.inputs
    distribution = term.distribution.substitute(
        dict(zip(inputs, joint.resolve(inputs), strict=True))
    )
    (path,) = stabilise([distribution.states_given(term.value, noise)])

    needed = [leaf for leaf in leaves([path]) if leaf is not noise]
    known = {leaf: draws_of(leaf, posterior.draws, 1, "sample_states") for leaf in needed}
    check_result_size("The states", posterior.size, {term.name: path.shape})
    states = np.empty((posterior.size, *path.shape), np.int64)
    for part in chunks(posterior.size, [path]):
        given: dict[Expr, np.ndarray] = {leaf: draws[part] for leaf, draws in known.items()}
        given[noise] = rng.gumbel(size=(part.stop - part.start, *noise.shape))
        (states[part],) = evaluate_batch([path], given)
    return states.reshape(*posterior.batch, *path.shape) if keep_size else states


def _chosen(joint: Joint, var: Any) -> Term:
    terms = {x.name: x for x in joint.terms if isinstance(x.distribution, HiddenMarkov)}
    if not terms:
        raise ValueError("The model has no HiddenMarkov variable, so it has no states to draw.")
    if var is None and len(terms) == 1:
        return next(iter(terms.values()))
    name = getattr(var, "name", var)
    if not isinstance(name, str) or name not in terms:
        raise ValueError(
            f"var must be one of the HiddenMarkov variables {list(terms)}, not {var!r}."
        )
    return terms[name]
