"""A fit with its rows on several of JAX's devices. Arguments: none, or an address and a rank."""

import json
import re
import sys
from functools import partial

import jax
import numpy as np
from jaxlib import _jax

import ppl as pm
from ppl.compiler.xla import density, devices

ROWS = 4099  # no multiple of the devices


def regression(seed=0):
    rng = np.random.default_rng(seed)
    X, group = rng.normal(size=(ROWS, 2)), rng.integers(3, size=ROWS)
    with pm.Model() as model:
        eta = X @ pm.Normal("b", shape=2) + pm.Normal("a", shape=3)[group]
        pm.Bernoulli("y", logit_p=eta, observed=X[:, 0] + rng.logistic(size=ROWS) > 0)
    return model


def error_of(action):
    try:
        action()
    except (ValueError, RuntimeError) as error:
        return str(error)


def main(address=None, rank=None):
    if address:
        # Gloo would listen on the address of the host's name.
        _jax.make_gloo_tcp_collectives = partial(
            _jax.make_gloo_tcp_collectives, hostname="127.0.0.1"
        )
        jax.distributed.initialize(
            address,
            2,
            int(rank),
            coordinator_bind_address=address,
            cluster_detection_method="deactivate",
        )
    placed = []
    density.place = lambda *given: placed.append(devices.place(*given)) or placed[-1]
    model, state = regression(), np.linspace(-0.5, 0.5, 5)
    settings = dict(tune=3, chains=2, random_seed=1, max_treedepth=2, model=model, quiet=True)
    traces = [pm.sample(4, backend=backend, **settings) for backend in ("jax", "native")]
    function = model.density(backend="jax").function
    found = {
        "draws": [trace["b"].tolist() for trace in traces],
        "jax": function(state, state).tolist(),
        "native": model.density().function(state, state).tolist(),
        "rows": sorted({max(s.data.shape) for x in placed[0].tables for s in x.addressable_shards}),
    }
    if address:
        found["errors"] = [
            error_of(lambda: function(state + int(rank), state)),
            error_of(lambda: regression(int(rank)).density(backend="jax")),
            error_of(lambda: pm.sample(store="unused", backend="jax", **settings)),
        ]
    else:
        with jax.enable_x64(True):
            text = placed[0].program.lower(np.zeros((2, 5)), placed[0].tables).compile().as_text()
        found["exchanges"] = sorted(set(re.findall(r" (all-[a-z-]+|collective-[a-z]+)\(", text)))
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
