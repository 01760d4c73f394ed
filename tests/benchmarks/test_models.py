import json
import zipfile
from argparse import Namespace

import numpy as np
import pytest

import ppl as pm
from benchmarks import cmdstan, judge, samplers
from benchmarks.__main__ import BENCHMARKS
from benchmarks.models import hard, ode, reference, regressions, repairs

CASES = {case.name: case for case in [*hard.SIMULATED, *(case for case, _ in ode.CASES[:2])]}
CASES |= regressions.SIMULATED | repairs.HIERARCHIES | repairs.DISCRETE


@pytest.mark.parametrize("name", CASES)
def test_a_simulated_model_has_the_variables_that_are_scored(name):
    with pm.Model() as model:
        CASES[name].declare(pm, CASES[name].load())
    assert model.free_variables() and set(CASES[name].variables) <= set(model.named_vars)


def test_jobs_have_their_stan_programs_and_rows_of_their_own(tmp_path):
    for make in BENCHMARKS.values():
        jobs = list(make(Namespace(posteriordb=tmp_path, cut=None)))
        keys = [(job.model, job.tool, setting) for job in jobs for setting in job.settings]
        assert keys and len(keys) == len(set(keys))
        assert all((cmdstan.PROGRAMS / f"{x.program}.stan").exists() for x in jobs if x.program)


def test_both_aliases_of_the_star_matter_and_ppl_agrees_with_the_grid():
    case = CASES["star_wobble"]
    known = judge.spaced(case.known())
    for frequency in 0.27, 0.73:
        assert np.mean(np.abs(known["frequency"] - frequency) < 0.01) > 0.25
    assert judge.verdict(judge.spaced(samplers.fit(case, case.load(), 1).draws), known) == "right"


def test_models_that_need_posteriordb_are_left_out_by_name(capsys):
    assert len(hard.cases(None)) == 7
    assert "--posteriordb is not given: radon_slopes, uk_drivers" in capsys.readouterr().out


def test_a_checkout_gives_data_and_reference_draws(tmp_path):
    def write(folder, name, content):
        (folder := tmp_path / "posterior_database" / folder).mkdir(parents=True)
        with zipfile.ZipFile(folder / f"{name}.json.zip", "w") as archive:
            archive.writestr(f"{name}.json", json.dumps(content))

    write("data/data", "kidiq", {"N": 2, "mom_iq": [90, 110]})
    chain = {"beta[1]": [1, 2, 3], "beta[2]": [4, 5, 6], "sigma": [7, 8, 9]}
    write("reference_posteriors/draws/draws", "kidiq-kidscore_momiq", [chain, chain])
    case = reference.cases(tmp_path)["kidscore_momiq"]
    assert case.load()["mom_iq"].mean() == 100
    assert case.known()["beta"].tolist() == [[[1, 4], [2, 5], [3, 6]]] * 2
