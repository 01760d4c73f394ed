"""The Laplace approximation of a latent Gaussian model: its sites, and its hyperparameters' mode.

It shapes proposals and a change of variables, and never decides what is kept.
"""

from __future__ import annotations

import itertools

import numpy as np

from ppl.compiler import compile_density, compile_function
from ppl.compiler.rows.reduce import work
from ppl.compiler.stages import compile_in_stages
from ppl.graph import Expr, Placeholder, ops, toposort
from ppl.graph.loop import joined
from ppl.model import Density, Joint
from ppl.steps.climb import climb
from ppl.steps.latent.approximation import Laplace, Part
from ppl.steps.latent.cases import fit_cases
from ppl.steps.latent.multistart import NEWTON_STEPS, find_tops, newton
from ppl.steps.modes.search import Search
from ppl.structure.latent.conditional import Conditional, LatentModel
from ppl.structure.latent.repair import MOST_PROPOSED
from ppl.structure.repair import NoStructure

ROUNDS, RIDGE_STEPS, SPREAD_ROUNDS, SPREAD_DRAWS = 12, 8, 5, 16
LOOSENING = 3.5  # standard deviations of the hyperparameters
_OVERHEAD = 1000  # of an evaluation, in computed elements
OTHER_STARTS = 4
TAIL_DROP = 8.0  # of the log-density; the mass beyond is a few in ten thousand
ROUNDING = 0.05  # the most that the log-density may be off there
MOST_MODES, MOST_FOLLOWED, LIGHTEST_MODE = 16, 4, 1e-5


def fit_laplace(
    joint: Joint, model: LatentModel, start: np.ndarray, dearest: float, find_modes: bool
) -> tuple[Laplace, float]:
    """From the state `start`. It draws from a fixed stream, so it depends on the model alone.

    With it comes the price of an evaluation, in those of the plain density: at most `dearest`.
    """
    sites = Placeholder("sites", (2, model.n_sites))
    conditional = Conditional(model, sites)
    plain = _OVERHEAD + work(model.logp) + _factorising(model.logp)
    price = (
        _OVERHEAD + work(conditional.laplace()) + _factorising(model.logp) + conditional.cost
    ) / plain
    if model.block.size and price > dearest:
        raise NoStructure(f"factorising would cost as much as {price:.0f} gradients")
    try:
        with np.errstate(all="ignore"):
            return _Fit(joint, conditional, sites, start).run(price * plain, find_modes), price
    except np.linalg.LinAlgError:
        raise NoStructure("the hyperparameters' curvature is singular") from None


def _factorising(logp: Expr) -> float:
    """The elementwise operations that would take as long as its dense factorisations."""
    return sum(x.size * x.shape[-1] / 32 for x in toposort([logp]) if x.op is ops.cholesky)


class _Fit:
    def __init__(
        self, joint: Joint, conditional: Conditional, sites: Placeholder, start: np.ndarray
    ) -> None:
        self.joint, self.model = joint, (model := conditional.model)
        block, self.rng = model.block, np.random.default_rng(0)
        hyper, size = block.hyperparameters, block.size
        self.t = start[joint.layout.indices(hyper)]
        self.sites = np.zeros((2, model.n_sites))
        u, z = Placeholder("u", (size,)), Placeholder("z", (size,))
        self._laplace = compile_density(conditional.laplace(), hyper, [sites])
        if not size:
            return
        drawn = conditional.z(u)
        self._factorise, self._draw = compile_in_stages(
            [*hyper, sites], [], [([u], [*model.at(drawn, [conditional.surrogate]), drawn])]
        )
        if model.n_sites:
            eta, remainder = model.remainder()
            self._remainder = compile_density(remainder, [eta], hyper)
            outputs = model.at(z, [model.logp, *model.quadratic.predictors])
            self._predict = compile_function([z], outputs, hyper)
            coordinates = joined(list(model.centred.from_latents.values()))
            (self.z,) = joint.evaluate([coordinates], start)

    def run(self, cost: float, find_modes: bool) -> Laplace:
        """`cost` is that of an evaluation, in computed elements."""
        modes, block, cases = [self._nearest_mode()], self.model.block, []
        log_mass = self._log_mass(modes[0])
        if block.cases is not None:
            hyper = block.hyperparameters
            cases = fit_cases(self.joint, block.cases, hyper, self.t, log_mass, self.rng)
        if self.t.size and find_modes:
            modes = self._all_modes(modes[0], [case.centre for case in cases], cost)
        if self.model.n_sites:
            self._require_one_mode()
            self.t = self._loosened(modes[0])
            for _ in range(SPREAD_ROUNDS):
                self._expand_over_spread()
        heavy = [mode for mode in modes[:MOST_FOLLOWED] if mode.mass > 0.05]
        sides = itertools.product(heavy, range(self.t.size), (-1, 1))
        tails = [tail for side in sides for tail in self._follow_tail(*side)]
        scale = np.exp(min(log_mass - self._log_mass(modes[0]), 100.0))
        return Laplace(self.sites, modes, tails, [x._replace(mass=x.mass * scale) for x in cases])

    # The hyperparameters

    def _nearest_mode(self) -> Part:
        """Move `t` there, and the sites with it."""
        has_sites, covariance = bool(self.model.n_sites), np.zeros((0, 0))
        for _ in range(ROUNDS if has_sites else 1):
            if has_sites:
                self._expand_at_mode()
            if not self.t.size:
                break
            before = self.t
            self.t, covariance = newton(self._hyper_density, self.t, self._scales())
            if np.all(np.abs(self.t - before) < 0.3 * np.sqrt(covariance.diagonal())):
                break
        return Part(1.0, self.t, np.linalg.cholesky(covariance))

    def _all_modes(self, nearest: Part, hints: list[np.ndarray], cost: float) -> list[Part]:
        """Those that matter. `t` moves to the heaviest."""
        search = Search(*self._as_density())
        starts = np.vstack([self.t, *hints])
        tops = find_tops(self.joint, self.model, search, starts, cost, self.rng)
        top, found = self._log_mass(nearest), [nearest]
        for point, height, scale, _ in zip(*tops.take(np.arange(len(tops.hits))[:64]), strict=True):
            is_new = all(_distance(point, mode) > 2 for mode in found)
            if is_new and height > tops.heights[0] + 2 * np.log(LIGHTEST_MODE):
                factor, log_mass = search.laplace(point, scale)
                found.append(Part(np.exp(min(log_mass - top, 700)), point, factor))
        found.sort(key=lambda mode: -mode.mass)
        modes = [x._replace(mass=x.mass / found[0].mass) for x in found]
        modes = [mode for mode in modes if mode.mass > LIGHTEST_MODE]
        if self.model.block.cases is None and sum(x.mass for x in modes[MOST_MODES:]) > 1e-3:
            raise NoStructure(f"the other parameters have over {MOST_MODES} modes")
        if not all(self._is_accurate(mode.centre) for mode in modes[1:]):
            raise NoStructure("a mode lies at scales where rounding matters")
        if found[0] is not nearest:
            self.t = modes[0].centre
            modes[0] = self._nearest_mode()
        return modes[:MOST_MODES]

    def _log_mass(self, mode: Part) -> float:
        return self._hyper_density(mode.centre)[0] + np.log(mode.factor.diagonal()).sum()

    def _as_density(self) -> tuple[Density, np.ndarray]:
        # The sites are the function's `given`, so they take the place of the start of the state.
        state = np.append(self.sites, self.t)
        places = self.sites.size + np.arange(self.t.size)
        return Density(self._laplace, places, state.size, True), state

    def _hyper_density(self, t: np.ndarray) -> np.ndarray:
        out = self._laplace(t, self.sites)
        return out if np.isfinite(out).all() else np.full(out.size, -np.inf)

    def _scales(self) -> np.ndarray:
        if not np.isfinite(self._hyper_density(self.t)[0]):
            raise NoStructure("their conditional distribution is not a proper one at the start")
        return climb(*self._as_density(), 0).scale

    def _follow_tail(self, mode: Part, axis: int, side: int) -> list[Part]:
        """Walk the ridge of one hyperparameter's tail, all along which rounding must be small."""
        covariance, others = mode.factor @ mode.factor.T, np.arange(self.t.size) != axis
        step = side * covariance[axis] / covariance[axis, axis] ** 0.5
        across = (covariance - np.outer(step, step))[others][:, others]
        top, found = self._hyper_density(mode.centre)[0] + np.linalg.slogdet(across)[1] / 2, []
        t, drop, distance = mode.centre, 0.0, 0.0
        while drop < TAIL_DROP:
            stride = max(1.5, 0.4 * distance)
            last, t, distance = t, t + stride * step, distance + stride
            t, here, across = self._onto_ridge(t, others, across, is_far=distance > 2)
            if not self._is_accurate(t) or distance > 1e3:
                if drop > 0.75 * TAIL_DROP:
                    break
                raise NoStructure("a tail of the posterior reaches scales where rounding matters")
            step, drop = (t - last) / stride, top - here[0] - np.linalg.slogdet(across)[1] / 2
            if drop < -TAIL_DROP:
                raise NoStructure("the density of the other parameters has no maximum")
            if drop < min(TAIL_DROP, _distance(t, mode) ** 2 / 4 - 1):  # well above the Gaussian
                spread = np.outer(step, step) * stride**2 / 2
                spread[np.ix_(others, others)] += across
                mass = mode.mass * stride * np.exp(-drop) / 2.5
                found.append(Part(mass, t, np.linalg.cholesky(spread)))
        return found

    def _onto_ridge(
        self, t: np.ndarray, moving: np.ndarray, across: np.ndarray, is_far: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The top over the `moving` elements, the density there, and their covariance.

        The ridge bends sharply where only a sum of variances is known, and one of them vanishes.
        """
        here, is_few = self._hyper_density(t), self.t.size <= MOST_PROPOSED
        # Where a scale vanishes, those that it governs spread out, and so add to the mass.
        is_stale = is_far
        for _ in range(RIDGE_STEPS if is_few else 3):
            if is_stale and is_few:
                across = self._widths(t, here, moving, across)
            step = np.zeros(t.size)
            step[moving] = across @ here[1:][moving]
            if not step @ here[1:] > 0.2:
                break
            step *= min(1.0, 3 / np.sqrt(step @ here[1:]))  # three standard deviations at most
            for share in 0.4 ** np.arange(6):
                if (there := self._hyper_density(t + share * step))[0] > here[0]:
                    break
            else:
                break
            t, is_stale, here = t + share * step, share < 1 or there[0] > here[0] + 1, there
        return t, here, across

    def _widths(
        self, t: np.ndarray, here: np.ndarray, moving: np.ndarray, earlier: np.ndarray
    ) -> np.ndarray:
        """The covariance of the `moving` elements at `t`, within a factor of an `earlier` one."""
        factor, steps = np.linalg.cholesky(earlier), np.zeros((len(earlier), t.size))
        steps[:, moving] = 0.3 * factor.T
        slopes = np.reshape([self._hyper_density(t + x)[1:] for x in steps], steps.shape)
        curvature = (here[1:] - slopes)[:, moving] @ factor / 0.3
        if not np.isfinite(curvature).all():
            return earlier
        sizes, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
        return factor @ (vectors / sizes.clip(1 / 4, 9) @ vectors.T) @ factor.T

    def _is_accurate(self, t: np.ndarray) -> bool:
        """Whether the quadratic falls by `|u|**2 / 2` from its top, as it should."""
        if not self.model.block.size:
            return True
        cache, u = self._cache(t), self.rng.standard_normal(self.model.block.size)
        top, *sides = (self._draw(np.append(side * u, cache))[0] for side in (0, -1, 1))
        return all(abs(top - side - u @ u / 2) < ROUNDING for side in sides)

    # The sites

    def _cache(self, t: np.ndarray) -> np.ndarray:
        return self._factorise(np.append(t, self.sites))

    def _expand(self, eta: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """Sites from the remainder's slopes at `eta ± spread`; random signs part tied elements."""
        slope, curvature = np.zeros((2, eta.size))
        for step in spread * self.rng.choice([-1.0, 1.0], (4, eta.size)):
            up, down = (self._remainder(eta + x, self.t)[1:] for x in (step, -step))
            slope, curvature = slope + (up + down) / 8, curvature + (down - up) / (8 * step)
        curvature = np.maximum(curvature, 0.0)
        return np.array([curvature, slope + curvature * eta])

    def _expand_at_mode(self) -> None:
        """Newton's method on the latents, each step shortened until it gains."""
        here = self._predict(self.z, self.t)
        for _ in range(NEWTON_STEPS):
            self.sites = self._expand(here[1:], 1e-4 * np.abs(here[1:]) + 1e-6)
            step = self._draw(np.append(0 * self.z, self._cache(self.t)))[1:] - self.z
            for share in 0.5 ** np.arange(30):
                if (there := self._predict(self.z + share * step, self.t))[0] >= here[0]:
                    break
            else:
                return
            self.z, gain, here = self.z + share * step, there[0] - here[0], there
            if gain < 0.01:
                return

    def _require_one_mode(self) -> None:
        """A likelihood that is not log-concave can have several, and sites suit only one."""
        self._expand_at_mode()
        mode, sites, cache = self.z, self.sites, self._cache(self.t)
        top = self._predict(mode, self.t)[0]
        for attempt in range(OTHER_STARTS):
            spread = self._draw(np.append(self.rng.standard_normal(mode.size), cache))[1:] - mode
            self.z = (-1) ** attempt * mode + (attempt > 0) * (3 * spread + self.rng.normal())
            self._expand_at_mode()
            halfway = self._predict((self.z + mode) / 2, self.t)[0]
            other = self._predict(self.z, self.t)[0]
            if other > top - TAIL_DROP and halfway < min(top, other) - 1:
                raise NoStructure("they have several modes")
        self.z, self.sites = mode, sites

    def _predictors(self, t: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Their conditional mean, and their spread over these values of `u`."""
        cache, rows = self._cache(t), [0 * self.z, *noise]
        etas = (self._predict(self._draw(np.append(u, cache))[1:], t)[1:] for u in rows)
        mean = next(etas)
        return mean, np.sqrt(sum((eta - mean) ** 2 for eta in etas) / len(noise))

    def _loosened(self, mode: Part) -> np.ndarray:
        """Hyperparameters at the edge of `mode`, where the prior holds the predictors least.

        Sites matter most there. Those of the centre are too sure of themselves there, if the
        likelihood levels off as a classifier's does, and chains would stick.
        """
        noise = self.rng.standard_normal((2, self.z.size))

        def looseness(t: np.ndarray) -> float:
            return self.sites[0] @ self._predictors(t, noise)[1] ** 2

        gains = [looseness(mode.centre + x) - looseness(mode.centre - x) for x in mode.factor.T]
        step = LOOSENING * mode.factor @ gains / np.linalg.norm(gains)
        least = self._hyper_density(mode.centre)[0] - TAIL_DROP
        for share in (1.0, 0.75, 0.5, 0.25) if gains else ():
            t = mode.centre + share * step
            if self._hyper_density(t)[0] > least and self._is_accurate(t):
                return t
        return mode.centre

    def _expand_over_spread(self) -> None:
        """Towards sites that suit the whole conditional, where those at the mode suit its top."""
        noise = self.rng.standard_normal((SPREAD_DRAWS, self.z.size))
        wide = self._expand(*self._predictors(self.t, noise))
        self.sites = np.where(
            np.isfinite(wide).all(axis=0), 0.3 * self.sites + 0.7 * wide, self.sites
        )


def _distance(point: np.ndarray, mode: Part) -> float:
    return float(np.linalg.norm(np.linalg.solve(mode.factor, point - mode.centre)))
