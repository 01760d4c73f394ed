"""Random sequences of an analyst's steps on one model, against a model built afresh."""

import pickle
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, initialize, rule
from numpy.testing import assert_allclose
from scipy import stats

import ppl as pm

pytest.importorskip("zarr")

SOIL = {"elm": -1.0, "ash": 0.5, "oak": 2.0, "fir": 3.0, "yew": -2.0}
DRAWS, SPREAD, SCATTER = 40, 0.7, 0.01
QUICK = {"tune": 10, "chains": 1, "progressbar": False, "compute_convergence_checks": False}

farm_lists = st.lists(st.sampled_from(list(SOIL)), min_size=1, unique=True)
row_counts, seeds = st.integers(1, 5), st.integers(0, 1000)


class Table(NamedTuple):
    farms: list[str]
    farm_of: np.ndarray
    rain: np.ndarray
    crop: np.ndarray

    @classmethod
    def at_random(cls, farms, rows, seed):
        rng = np.random.default_rng(seed)
        return cls(farms, rng.integers(len(farms), size=rows), *rng.normal(size=(2, rows)))

    def equals(self, other):
        return all(np.array_equal(a, b) for a, b in zip(self, other, strict=True))

    def data(self):
        soil = [SOIL[farm] for farm in self.farms]
        return {"soil": soil, "farm_of": self.farm_of, "rain": self.rain, "crop_data": self.crop}


class Fit(NamedTuple):
    holder: Any
    table: Table
    draws: dict[str, np.ndarray]


def build(table):
    dims = {"soil": "farm", "farm_of": "row", "rain": "row", "crop_data": "row"}
    with pm.Model(coords={"farm": table.farms}) as model:
        soil, farm_of, rain, crop = (pm.Data(k, x, dims=dims[k]) for k, x in table.data().items())
        level = pm.Normal("level", pm.Normal("richness") * soil, SPREAD, dims="farm")
        uptake = pm.Normal("uptake", pm.Normal("slope") * rain, SCATTER, dims="row")
        mean = pm.Deterministic("mean", level[farm_of] + uptake, dims="row")
        pm.Normal("crop", mean, 1, observed=crop, dims="row")
    return model


def assert_standard_normal(values):
    assert stats.kstest(np.ravel(values), stats.norm.cdf).pvalue > 1e-6


class Workflow(RuleBasedStateMachine):
    fits = Bundle("fits")

    @initialize(target=fits, farms=farm_lists, rows=row_counts, seed=seeds)
    def start(self, farms, rows, seed):
        self.folder, self.saves = tempfile.TemporaryDirectory(), 0
        self.table = Table.at_random(farms, rows, seed)
        self.model = build(self.table)
        return self.fit(seed)

    def teardown(self):
        if hasattr(self, "folder"):
            self.folder.cleanup()

    def fit(self, seed):
        trace = pm.sample(DRAWS, model=self.model, random_seed=seed, **QUICK)
        fresh = build(self.table)
        for point, logp in zip(trace[:3].points(), trace["model_logp"], strict=False):
            assert_allclose(fresh.logp(point), logp, rtol=1e-6)
        return Fit(trace, self.table, {name: trace[name] for name in trace.varnames})

    def change_to(self, table):
        self.table = table
        pm.set_data(table.data(), self.model, coords={"farm": table.farms})

    @rule(target=fits, seed=seeds)
    def sample(self, seed):
        return self.fit(seed)

    @rule(farms=st.none() | farm_lists, rows=row_counts, seed=seeds)
    def set_data(self, farms, rows, seed):
        self.change_to(Table.at_random(farms or self.table.farms, rows, seed))

    @rule(seed=seeds)
    def relabel(self, seed):
        order = np.random.default_rng(seed).permutation(len(self.table.farms))
        farms, codes = [self.table.farms[i] for i in order], np.argsort(order)[self.table.farm_of]
        self.change_to(self.table._replace(farms=farms, farm_of=codes))

    @rule(fit=fits)
    def go_back(self, fit):
        self.change_to(fit.table)

    @rule(target=fits, fit=fits, how=st.sampled_from(["store", "pickle", "slice"]))
    def save_and_load(self, fit, how):
        if how == "pickle":
            return fit._replace(holder=pickle.loads(pickle.dumps(fit.holder)))
        if how == "slice":
            return Fit(fit.holder[1:], fit.table, {k: x[1:] for k, x in fit.draws.items()})
        self.saves += 1
        path = Path(self.folder.name) / f"{self.saves}.zarr"
        pm.save_trace(fit.holder, path)
        return fit._replace(holder=pm.load_trace(path, model=self.model))

    @rule(fit=fits)
    def score(self, fit):
        expected = stats.norm.logpdf(fit.table.crop, fit.draws["mean"])
        assert_allclose(fit.holder[:].group("log_likelihood")["crop"].values[0], expected)

    @rule(fit=fits, seed=seeds, exported=st.booleans())
    def predict(self, fit, seed, exported):
        table, draws, names = self.table, fit.draws, ["crop", "mean"]
        holder = pm.to_inference_data(fit.holder, log_likelihood=False) if exported else fit.holder
        found, afresh = (
            pm.sample_posterior_predictive(holder, model=model, var_names=names, random_seed=seed)
            for model in (self.model, build(table))
        )
        assert_allclose(found["crop"], afresh["crop"])
        assert_standard_normal(found["crop"] - found["mean"])
        if table.equals(fit.table):
            assert_allclose(found["mean"], draws["mean"])
            return
        for row, code in enumerate(table.farm_of):
            farm = table.farms[code]
            level = found["mean"][:, row] - draws["slope"] * table.rain[row]
            if farm not in fit.table.farms:
                assert_standard_normal((level - draws["richness"] * SOIL[farm]) / SPREAD)
                continue
            own = draws["level"][:, fit.table.farms.index(farm)]
            assert_allclose(level, own, atol=8 * SCATTER)

    @rule(fit=fits)
    def go_on_sampling(self, fit):
        if self.table.equals(fit.table):
            longer = pm.sample(2, model=self.model, trace=fit.holder[:], **QUICK)
            assert len(longer) == len(fit.holder) + 2
        else:
            with pytest.raises(ValueError, match="continue"):
                pm.sample(2, model=self.model, trace=fit.holder[:], **QUICK)


TestWorkflow = Workflow.TestCase
TestWorkflow.settings = settings(
    max_examples=10,
    stateful_step_count=20,
    deadline=None,
    derandomize=True,
    phases=[Phase.generate],  # shrinking a sequence of fits takes minutes
    suppress_health_check=list(HealthCheck),
)
