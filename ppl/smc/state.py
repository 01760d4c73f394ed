"""The state of a population's moves."""

from ppl.native.struct import ADDRESS, DOUBLES, INTEGER, INTEGERS, REAL, WORDS

# Each of the four functions has a row of addresses: its code, its data and its workspace.
PRIOR, LIKELIHOOD, PRIOR_WITH_GRADIENT, LIKELIHOOD_WITH_GRADIENT = range(4)

MOVES = {
    "rng": WORDS,
    "stop": ADDRESS,
    "functions": INTEGERS,
    "count": INTEGER,  # of particles
    "size": INTEGER,  # a particle's elements: smooth ones, other real ones, and whole ones
    "n_smooth": INTEGER,
    "n_real": INTEGER,
    "beta": REAL,
    "step_size": REAL,
    "dense": INTEGER,
    "scale": DOUBLES,  # of the smooth elements: a vector, or if dense a lower triangular matrix
    "guides": DOUBLES,  # the population before it moved
    "x": DOUBLES,  # a proposal
    "momentum": DOUBLES,
    "out": DOUBLES,  # the prior and its gradient, then the likelihood and its gradient
    "acceptance": REAL,  # of trajectories, summed over the sweep
}
