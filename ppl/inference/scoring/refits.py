"""The refits of a cross-validation, and the scores of the rows that each went without."""

from __future__ import annotations

import dataclasses
import functools
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.common.seeds import fit_seeds
from ppl.common.threads import others_may_run
from ppl.compiler import compile_function
from ppl.compiler.batches import evaluate_rows
from ppl.graph import Expr, calls_python, stabilise
from ppl.graph.loop import joined
from ppl.inference.jobs import Done, Job, hold_warnings, run_unseen, why_useless
from ppl.inference.scoring.densities import Estimate, integrated, noisy_rows
from ppl.inference.scoring.holdouts import Folds, Holdout, Windows
from ppl.inference.scoring.rows import Rows, only_rows, rows_of, values_between
from ppl.inference.variants import Variant, free_names, joint_of, states_of
from ppl.model import Joint, Model, ObservedVariable
from ppl.model.joint.joint import FrozenModel
from ppl.native import single_threaded_blas
from ppl.runner.reuse import Experience
from ppl.trace.draws import listing

log = logging.getLogger("ppl")

# A task is a run of refits, each tuned like the one before. The runs follow from the number of
# refits alone, so that the scores do not depend on the workers.
LONGEST_TASK, FEWEST_TASKS = 8, 16
IN_SAMPLE_DRAWS = 500
ROWS_WORTH_COMPILING = 2000  # that a refit's own function for its scores would skip
UNSURE = 0.5  # the Monte Carlo error of a row, at which a few draws decide its score


class Validation:
    """A fitted model, and its variants without some rows. `names` are the scored variables."""

    def __init__(self, model: Model, contents: FrozenModel, splits_vectors: bool = True) -> None:
        self.model, self.contents, self._splits_vectors = model, contents, splits_vectors
        self.names: Sequence[str] = ()

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("joint", "rows", "_compiled")}

    @functools.cached_property
    def joint(self) -> Joint:
        return joint_of(self.model, self.contents)

    @functools.cached_property
    def rows(self) -> dict[str, Rows]:
        return rows_of(self.joint, self._splits_vectors)

    def looking_ahead(self, names: Sequence[str], horizon: int) -> Validation:
        """With free variables for what these series do before the horizon."""
        observed = [x for x in self.contents.variables if isinstance(x, ObservedVariable)]
        added = [y for x in observed if x.name in names for y in values_between(x, horizon)]
        if not added:
            return self
        contents = dataclasses.replace(self.contents, variables=[*self.contents.variables, *added])
        other = Validation(self.model, contents)
        other.names = self.names
        return other

    def without(self, holdout: Holdout) -> Joint:
        terms = []
        for term in self.joint.terms:
            if term.kind == "likelihood" and term.name in holdout.hidden:
                parts = self.rows[term.name].training(holdout.hidden[term.name], holdout.until)
                names = [term.name, f"{term.name}, unused"]
                terms += [
                    dataclasses.replace(term, name=name, logp=logp)
                    for name, logp in zip(names, parts, strict=False)
                ]
            else:
                terms.append(term)
        return self.joint.with_terms(terms)

    def scores(self, holdout: Holdout) -> tuple[Expr, np.ndarray, Callable[..., np.ndarray]]:
        """The log-densities of all rows, the places of the scored, and those at some states."""
        rows, inputs = [self.rows[name] for name in self.names], list(self.joint.values.values())
        (flat,) = stabilise([joined(x.scores(holdout.hidden[x.name], holdout.until) for x in rows)])
        picks = np.flatnonzero(
            np.hstack([np.ravel(holdout.scored[x.name] & x.present) for x in rows])
        )
        if (
            flat.size - len(picks) > ROWS_WORTH_COMPILING
            and (few := only_rows(flat, picks)) is not None
        ):
            return flat, picks, functools.partial(evaluate_rows, compile_function(inputs, [few]))
        if vars(self).get("_compiled", [None])[0] is not flat:
            self._compiled = flat, compile_function(inputs, [flat])
        return flat, picks, functools.partial(evaluate_rows, self._compiled[1], picks=picks)

    def in_sample(self, trace: Any, scored: dict[str, np.ndarray]) -> np.ndarray:
        """The log predictive density of these rows under the fit to all the data."""
        nothing = {name: np.zeros_like(mask) for name, mask in scored.items()}
        _, picks, logps = self.scores(Holdout(nothing, scored))
        states = np.concatenate(states_of(trace, self.joint, IN_SAMPLE_DRAWS))
        return Estimate.of(logps, states, len(picks)).logs


class Scored(NamedTuple):
    """Rows, by their places among all those of the scored variables."""

    places: np.ndarray
    logs: np.ndarray
    errors: np.ndarray
    error_of_sum: float
    samples: int


class _Refits(Job):
    unit = "refits"

    def __init__(
        self, validation: Validation, scheme: Folds | Windows, arguments: dict[str, Any]
    ) -> None:
        super().__init__(arguments)
        self.validation, self.scheme = validation, scheme

    def run(
        self, index: int, given: Any, earlier: Experience, follows: bool
    ) -> tuple[Done, Experience]:
        messages, holdout = hold_warnings(), self.scheme.holdout(index)
        more: dict[str, Any] = {} if index else {"cores": self.lone_cores}
        if earlier.tuning is not None:  # so the planner has left a plain NUTS before
            more["latent_gaussian"] = False
            if follows:  # within a run, the data of one refit are nearly those of the last
                more["find_modes"] = False
        scored, experience = self._refit(holdout, given, earlier, more, messages)
        return Done(scored, messages), experience

    def _refit(
        self,
        holdout: Holdout,
        seed: Any,
        earlier: Experience,
        more: dict[str, Any],
        said: list[str],
    ) -> tuple[Scored, Experience]:
        validation, joint = self.validation, self.validation.without(holdout)
        model = Variant.of(validation.model, joint)
        trace, reuse = self.fit(model, seed, earlier, trace=free_names(joint), **more)
        if (fault := why_useless(trace)) and reuse.run.is_warm:
            said.clear()
            return self._refit(holdout, seed, reuse.code(), {}, said)
        if fault:
            raise ValueError(fault)
        states = np.concatenate(states_of(trace, joint))
        scores, picks, logps = validation.scores(holdout)
        in_python = reuse.run.draws_call_python or calls_python([scores])
        with self.turn.offered(), others_may_run(not in_python):
            estimate = Estimate.of(logps, states, len(picks))
        if len(noisy_rows(estimate)):
            estimate = integrated(estimate, joint, scores, picks, states)
        if not np.isfinite(estimate.logs).all():
            raise ValueError("a held-out observation is impossible in all of its draws")
        scored = Scored(picks, estimate.logs, estimate.errors, estimate.error_of_sum, len(states))
        return scored, reuse.experience(trace)


class Results:
    """The scores of all rows of the scored variables: NaN without a refit, or if that failed."""

    def __init__(
        self,
        size: int,
        labels: Sequence[str],
        scores: Iterable[Scored],
        errors: Mapping[int, BaseException],
    ) -> None:
        self.logs, self.errors = np.full((2, size), np.nan)
        self.failed = {f"{labels[i]} (refit {i})": str(x).rstrip(".") for i, x in errors.items()}
        self.count, self.samples, variance = len(labels), 0, 0.0
        for scored in scores:
            self.logs[scored.places], self.errors[scored.places] = scored.logs, scored.errors
            self.samples, variance = scored.samples, variance + scored.error_of_sum**2
        self.mcse = variance**0.5

    def warn(self, consequence: str) -> bool:
        """Log what the user must know of the scores. Returns whether there was anything."""
        if self.failed:
            log.warning(
                "%s of %s refits failed, %s: %s. For the first, %s.",
                *(f"{len(self.failed):,}", f"{self.count:,}", consequence),
                *(listing(list(self.failed), 5), next(iter(self.failed.values()))),
            )
        if unsure := np.count_nonzero(self.errors > UNSURE):
            log.warning(
                "The scores of %s held-out observations rest on a few draws, and are probably too "
                "low: they lie far from what their refit predicts. Pass more `draws`.",
                f"{unsure:,}",
            )
        return bool(self.failed or unsure)


def refit_all(
    validation: Validation,
    scheme: Folds | Windows,
    arguments: dict[str, Any],
    random_seed: Any,
    executor: Any,
    progressbar: bool,
    needs_one: bool = True,
) -> Results:
    """The first refit runs alone, and the others take its code and tuning.

    With `needs_one`, it is an error if all of them fail.
    """
    count = len(scheme.labels)
    seeds, length = fit_seeds(random_seed, count), min(max(count // FEWEST_TASKS, 1), LONGEST_TASK)
    runs = [range(1), *(range(i, min(i + length, count)) for i in range(1, count, length))]
    job, tasks = _Refits(validation, scheme, arguments), [{i: seeds[i] for i in x} for x in runs]
    with single_threaded_blas():
        scores, errors = run_unseen(job, tasks, executor, progressbar)
    if needs_one and not scores:
        cause = f"For {scheme.labels[0]}, {str(errors[0]).rstrip('.')}."
        raise ValueError(f"All {count:,} refits failed. {cause}") from errors[0]
    size = sum(validation.rows[name].size for name in validation.names)
    return Results(size, scheme.labels, scores.values(), errors)
