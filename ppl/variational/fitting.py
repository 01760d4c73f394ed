"""`pm.fit` and ADVI: automatic differentiation variational inference."""

from __future__ import annotations

import contextlib
import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ppl.common.arguments import between, whole_number
from ppl.common.memory import require_memory
from ppl.common.progress import Progress
from ppl.common.seeds import RandomSeed, generator
from ppl.graph.tally import reporting_failures
from ppl.model import Model, modelcontext
from ppl.model.joint.points import Point
from ppl.native import single_threaded_blas
from ppl.variational.approximation import Approximation, FullRank, MeanField
from ppl.variational.batching import batched_target, read_replacements
from ppl.variational.callbacks import Callback
from ppl.variational.curvature import centred, correlated
from ppl.variational.elbo_optimiser import ElboOptimiser
from ppl.variational.optimizers import read_optimizer
from ppl.variational.target import whole_target

log = logging.getLogger("ppl")

MAX_SEARCH = 600  # iterations
BLOCK_SECONDS = 0.1
NUDGE = 0.01  # of the scale
LARGEST_MISFIT = 0.5
# By default, the elements up to which a covariance is optimised, and taken from the curvature.
MAX_OPTIMISED, MAX_CORRELATED = 100, 1000


class Inference:
    """An approximation, `approx`, and the state of the optimiser that fits it.

    >>> approx = pm.ADVI().fit(10_000)
    """

    def __init__(self, approx: Approximation) -> None:
        self.approx = approx
        self._ascent: ElboOptimiser | None = None
        self._callbacks: Sequence[Callable[..., Any]] = ()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_ascent": None, "_callbacks": ()}

    @property
    def hist(self) -> np.ndarray:
        """The loss of each iteration so far."""
        return self.approx.hist

    def fit(
        self,
        n: int = 10_000,
        score: bool | None = None,
        callbacks: Sequence[Callable[..., Any]] | None = None,
        progressbar: bool = True,
        *,
        obj_optimizer: Any = None,
        obj_n_mc: int | None = None,
        total_grad_norm_constraint: float | None = None,
        more_replacements: Mapping[Any, Any] | None = None,
        backend: str = "native",
    ) -> Approximation:
        """Take `n` iterations from where the approximation is, and return it. So does Ctrl-C.

        Parameters
        ----------
        score : the loss costs nothing, so `hist` records it whatever this is.
        callbacks : each is called as `callback(approx, losses, i)`; see `pm.callbacks`.
        progressbar : whether to show the progress and the average loss.
        obj_optimizer : such as `pm.adam(learning_rate=0.01)`. The default needs no learning rate:
            it searches with L-BFGS, takes natural-gradient steps, and averages the last half.
        obj_n_mc : pairs of draws for each gradient; by default one.
        total_grad_norm_constraint : the longest gradient that `obj_optimizer` is given.
        more_replacements : maps `pm.Data` or shared arrays to a `Minibatch` or to other data.
        backend : as in `sample`.
        """
        approx, optimizer = self.approx, read_optimizer(obj_optimizer)
        n = whole_number("n", n)
        pairs = 1 if obj_n_mc is None else whole_number("obj_n_mc", obj_n_mc, least=1)
        max_norm = math.inf
        if total_grad_norm_constraint is not None:
            max_norm = between("total_grad_norm_constraint", total_grad_norm_constraint)
            if obj_optimizer is None:
                log.warning("total_grad_norm_constraint has no effect without obj_optimizer.")
        self._callbacks = [callbacks] if callable(callbacks) else list(callbacks or ())
        if not all(map(callable, self._callbacks)):
            raise TypeError(f"callbacks must be a list of functions, not {callbacks!r}")
        mean, scale = approx.mean.get_value(), approx.scale()
        new = read_replacements(approx.model.contents(), more_replacements)
        joint = approx.follow_model(new)
        if new:
            joint.check_state(mean)
        target = batched_target(joint, mean, new, backend) or whole_target(joint, mean, backend)
        approx.backend = backend
        is_new = not len(approx.hist)
        if is_new:  # mirrored draws would never leave the centre of a symmetric posterior
            mean += NUDGE * approx.std.eval() * approx.rng.standard_normal(len(mean))
        self._ascent = ElboOptimiser(target, mean, scale, optimizer, approx.rng, pairs, max_norm)
        return self._run(n, progressbar, search=is_new and self._ascent.is_natural)

    def refine(self, n: int, progressbar: bool = True) -> Approximation:
        """Take `n` more iterations of the last `fit`."""
        if self._ascent is None:
            raise TypeError("There is no fit to refine: call fit first.")
        return self._run(whole_number("n", n), progressbar, search=False)

    def _run(self, n: int, progressbar: bool, search: bool) -> Approximation:
        approx, ascent = self.approx, self._ascent
        assert ascent is not None
        run = _Run(approx, ascent, self._callbacks, n, Progress(n) if progressbar else None)
        is_interrupted = False
        logps = [term.logp for term in approx.joint.terms]
        with single_threaded_blas(), reporting_failures(logps, "The fit left out those draws."):
            try:
                if search:
                    ascent.search(min(n // 2, MAX_SEARCH), run.record)
                    if run.done and not run.stopped and isinstance(approx, FullRank):
                        _newton_steps(ascent)
                run.iterate()
            except KeyboardInterrupt:
                log.warning("The fit was interrupted after %d of %d iterations.", run.done, n)
                is_interrupted = True
            finally:
                approx.update(*ascent.result())
                approx.hist = np.concatenate([approx.hist, run.losses[: run.done]])
            if run.done:
                run.report(last=True)
                if not is_interrupted:  # else the first call of `sample` checks it
                    with contextlib.suppress(KeyboardInterrupt):
                        self._finish(ascent, run.losses[run.done // 2 : run.done])
        return self.approx

    def _finish(self, ascent: ElboOptimiser, late_losses: np.ndarray) -> None:
        target, fitted = ascent.target, self.approx
        approx = self.approx = self._corrected(ascent)
        approx.backend = fitted.backend
        if target.is_batched and ascent.is_natural:
            # The noise of the batches can exceed the spread that all the rows leave.
            mean, scale = approx.mean.get_value(), approx.scale()
            whole = whole_target(approx.joint, mean, approx.backend)
            approx.mean.set_value(centred(whole, mean, scale, approx.rng))
        share = len(target.lengths) / target.lengths.max() if target.is_batched else 1.0
        warnings = _convergence_warnings(approx, ascent, late_losses, approx is not fitted)
        approx.check(warnings, 2 * len(late_losses) * share)

    def _corrected(self, ascent: ElboOptimiser) -> Approximation:
        return self.approx


def _newton_steps(ascent: ElboOptimiser) -> None:
    """Newton steps on the mean and covariance: stochastic ones are slow to find narrow ridges."""
    mean, scale = ascent.result()
    scale = correlated(ascent.target, mean, scale, ascent.rng)
    ascent.move_to(centred(ascent.target, mean, scale, ascent.rng), scale)


class _Run:
    """`n` iterations in blocks, which end where a callback is due."""

    def __init__(
        self,
        approx: Approximation,
        ascent: ElboOptimiser,
        callbacks: Sequence[Any],
        n: int,
        progress: Any,
    ) -> None:
        require_memory(16 * n)
        self.approx, self.ascent, self.progress = approx, ascent, progress
        self.callbacks = [(f, f.every if isinstance(f, Callback) else 1) for f in callbacks]
        self.losses, self.done, self.stopped = np.empty(n), 0, False
        self._reported = time.monotonic()

    def record(self, loss: float) -> bool:
        self.losses[self.done] = loss
        self._advance(1)
        return not self.stopped

    def iterate(self) -> None:
        self.ascent.plan(len(self.losses) - self.done)
        block = 10
        while self.done < len(self.losses) and not self.stopped:
            count = min([block, *(every - self.done % every for _, every in self.callbacks)])
            losses, began = self.losses[self.done : self.done + count], time.perf_counter()
            self.ascent.iterate(losses)
            block = 1 + int(len(losses) * BLOCK_SECONDS / max(time.perf_counter() - began, 1e-5))
            self._advance(len(losses))

    def _advance(self, count: int) -> None:
        self.done += count
        if due := [callback for callback, every in self.callbacks if self.done % every == 0]:
            self.approx.update(*self.ascent.result())
            try:
                for callback in due:
                    callback(self.approx, self.losses[: self.done], self.done)
            except StopIteration as stop:
                log.info("%s", stop)
                self.stopped = True
        if time.monotonic() - self._reported > BLOCK_SECONDS:
            self.report()

    def report(self, last: bool = False) -> None:
        self._reported = time.monotonic()
        if self.progress:
            recent = self.losses[max(self.done // 2, self.done - 1000) : self.done]
            self.progress.update(self.done, f"average loss {recent.mean():,.6g}", last)


def _convergence_warnings(
    approx: Approximation, ascent: ElboOptimiser, losses: np.ndarray, is_corrected: bool
) -> list[str]:
    lost, found = np.mean(~np.isfinite(losses)), []
    advice = (
        "A Gaussian cannot keep to a hard limit: use a bounded prior or a transform for it. "
        "Or lower the learning rate, or give another start."
    )
    if lost == 1:
        raise FloatingPointError(f"No late draw of the fit had a finite density. {advice}")
    if lost:
        found.append(f"{100 * lost:.2g}% of the fit's late draws had no finite density. {advice}")
    misfit = ascent.misfit(approx.mean.value, approx.scale())
    is_falling = not is_corrected and _is_falling(losses[np.isfinite(losses)])
    if misfit.max() > LARGEST_MISFIT or is_falling:
        other = (
            "" if ascent.is_natural else ", change the learning rate, or leave out obj_optimizer"
        )
        found.append(
            "The fit has not converged, least of all in "
            f"'{approx.joint.layout.label(int(misfit.argmax()))}'. Take more iterations{other}."
        )
    return found


def _is_falling(losses: np.ndarray) -> bool:
    """Whether the loss still falls, as it does along a narrow ridge with a small gradient."""
    if len(losses) < 200:
        return False
    before, after = np.array_split(losses[len(losses) // 2 :], 2)
    error = math.sqrt((before.var() + after.var()) / len(after))
    return bool(before.mean() - after.mean() > 0.5 + 5 * error)


class ADVI(Inference):
    """Variational inference with independent normals; it takes the arguments of `MeanField`.

    It suits parameters that are uncorrelated in the posterior; else its draws are marked as bad.

    >>> advi = pm.ADVI(random_seed=1)
    >>> trace = advi.fit(20_000).sample(1000)
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(MeanField(**options))


class FullRankADVI(Inference):
    """Variational inference with a correlated normal; it takes the arguments of `FullRank`.

    >>> pm.FullRankADVI().fit().cov.eval()
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(FullRank(**options))


class _CorrectedADVI(ADVI):
    """Independent normals, which at the end take their covariance from the curvature."""

    def _corrected(self, ascent: ElboOptimiser) -> Approximation:
        approx, target = self.approx, ascent.target
        assert isinstance(approx, MeanField)
        if approx.ndim > MAX_CORRELATED:
            return approx
        mean, scale = ascent.result()
        full = FullRank.widening(approx, scale := correlated(target, mean, scale, approx.rng))
        if ascent.is_natural and not target.is_batched:
            full.mean.set_value(centred(target, mean, scale, approx.rng))
        return full


METHODS = {"advi": ADVI, "fullrank_advi": FullRankADVI, "advi->fullrank_advi": FullRankADVI}


def fit(
    n: int = 10_000,
    local_rv: None = None,
    method: str | Inference | None = None,
    model: Model | None = None,
    random_seed: RandomSeed = None,
    start: Point | None = None,
    inf_kwargs: Mapping[str, Any] | None = None,
    *,
    start_sigma: Point | None = None,
    **options: Any,
) -> Approximation:
    """Approximate the posterior by a Gaussian on the unconstrained scale, in `n` iterations.

    `method` is "advi" (independent normals), "fullrank_advi", or an instance of those classes.
    By default, models of up to 1,000 elements get a full covariance. The result is compared with
    the posterior, and if it is off, its draws have `report.ok == False`.

    `model`, `random_seed`, `start`, `start_sigma` and `inf_kwargs` go to `MeanField` or `FullRank`,
    and `options` to `Inference.fit`, which explain them. `local_rv` must be None.

    >>> approx = pm.fit(random_seed=1)
    >>> pm.summary(approx.sample(1000))
    """
    if local_rv is not None:
        raise ValueError("local_rv, for amortised inference, is not supported.")
    given = {"model": model, "random_seed": random_seed, "start": start, "start_sigma": start_sigma}
    settings = {**(inf_kwargs or {}), **{k: v for k, v in given.items() if v is not None}}
    if isinstance(method, Inference):
        if model is method.approx.model:
            del settings["model"]
        if random_seed is not None:
            method.approx.rng = generator(settings.pop("random_seed"))
        if settings:
            raise TypeError(f"Give {', '.join(settings)} to {type(method).__name__} itself.")
        return method.fit(n, **options)
    if method is None:
        is_small = modelcontext(settings.get("model")).ndim <= MAX_OPTIMISED
        is_optimised = is_small and options.get("obj_optimizer") is None
        return (FullRankADVI if is_optimised else _CorrectedADVI)(**settings).fit(n, **options)
    if not isinstance(method, str) or method.lower() not in METHODS:
        raise ValueError(f"method must be 'advi' or 'fullrank_advi', not {method!r}.")
    return METHODS[method.lower()](**settings).fit(n, **options)
