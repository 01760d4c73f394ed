import matplotlib.pyplot as plt
import numpy as np
import pytest

import ppl as pm

DATA = np.array([0.3, -1.2, 2.0, 0.9, 1.4])


@pytest.fixture(scope="session")
def fit():
    with pm.Model() as model:
        a = pm.Normal("a", 0, 1, shape=2)
        s = pm.HalfNormal("s", 2)
        pm.Normal("y", a.sum(), s, observed=DATA)
        return model, pm.sample(200, tune=200, chains=2, random_seed=1, progressbar=False)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")
