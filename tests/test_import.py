import json
import subprocess
import sys
from pathlib import Path

import pytest

import ppl as pm

SLOW_LIBRARIES = """
    arviz dask formulaic loky matplotlib numba pandas psutil rich scipy.stats tqdm xarray zarr
"""
ON_FIRST_USE = """
    compat.arviz compat.theano glm gp inference.predictive inference.rejection markov
    model.what_if plots.canvas smc stats.table steps.gibbs.conjugate store variational
"""

PLAIN_FIT = """
import json, sys
import ppl as pm
imported = set(sys.modules)
with pm.Model():
    mu = pm.Normal("mu", 0, pm.HalfNormal("sigma", 1))
    pm.Normal("y", mu, 1, observed=[1.0, 2.0])
    pm.sample(50, tune=50, chains=2, progressbar=False, random_seed=1)
print(json.dumps([list(imported), list(set(sys.modules) - imported)]))
"""


def in_new_process(source):
    command = [sys.executable, "-c", source]
    result = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_import_loads_what_a_plain_fit_needs_and_leaves_the_rest():
    in_new_process(PLAIN_FIT)  # fills the cache of kernels, if it is empty
    imported, by_fit = json.loads(in_new_process(PLAIN_FIT))
    deferred = {*SLOW_LIBRARIES.split(), *(f"ppl.{name}" for name in ON_FIRST_USE.split())}
    assert deferred & set(imported) == set()
    assert deferred & set(by_fit) == set()
    assert [name for name in by_fit if name.startswith("ppl.")] == []


def test_old_keywords_work_on_a_plot_that_is_first_imported_from_its_package():
    source = """
import pickle
from ppl.plots import traceplot
import ppl as pm
assert traceplot is pm.plot_trace is pickle.loads(pickle.dumps(traceplot))
print(traceplot({"a": [[1.0, 2.0, 4.0]], "b": [[2.0, 3.0, 5.0]]}, varnames=["a"]).shape)
"""
    assert in_new_process(source).strip() == "(1, 2)"


@pytest.mark.parametrize(
    "package", [pm, pm.compat, pm.distributions, pm.inference, pm.plots, pm.stats, pm.steps]
)
def test_star_import_and_dir_give_the_public_names(package):
    namespace = {}
    exec(f"from {package.__name__} import *", namespace)
    assert set(namespace) - {"__builtins__"} == set(package.__all__) <= set(dir(package))
    with pytest.raises(AttributeError, match="no_such_name"):
        _ = package.no_such_name


def test_a_warning_about_the_order_of_arguments_is_seen_without_setting_up_logging():
    source = "import sys; sys.stderr = sys.stdout; import ppl; ppl.SkewNormal.dist(0, 2)"
    assert "read its arguments as mu, sigma" in in_new_process(source)
