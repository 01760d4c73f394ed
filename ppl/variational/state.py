"""The state of a variational fit."""

from ppl.native.struct import ADDRESS, DOUBLES, INTEGER, INTEGERS, REAL, WORDS

# Update rules.
NATURAL, SGD, MOMENTUM, NESTEROV, ADAGRAD, WINDOW, RMSPROP, ADADELTA, ADAM, ADAMAX = range(10)

FIT = {
    "rng": WORDS,
    "function": ADDRESS,
    "data": ADDRESS,
    "work": DOUBLES,
    "given": DOUBLES,
    "n_rows": INTEGER,  # so many of `given` are row numbers of minibatches...
    "lengths": INTEGERS,  # ...each below its length here
    "size": INTEGER,
    "full": INTEGER,  # whether the scale is a lower triangular matrix, or else a vector
    "n_parameters": INTEGER,
    "parameters": DOUBLES,  # the mean, then the scale
    "average": DOUBLES,  # of `parameters`, over the iterations after `settle`
    "iteration": INTEGER,
    "settle": INTEGER,
    "pairs": INTEGER,  # of mirrored draws in an iteration
    "noise": DOUBLES,
    "x": DOUBLES,
    "out": DOUBLES,
    "even": DOUBLES,  # half the sum of the gradients at a pair of draws
    "odd": DOUBLES,  # half their difference
    "loss": REAL,
    "rule": INTEGER,
    "rate": REAL,
    "decay1": REAL,
    "decay2": REAL,
    "epsilon": REAL,
    "window": INTEGER,
    "max_norm": REAL,
    "updates": INTEGER,
    "free": DOUBLES,  # `parameters`, with the scale's diagonal through the inverse of softplus
    "gradient": DOUBLES,
    "first": DOUBLES,  # what a rule remembers of the gradients...
    "second": DOUBLES,  # ...and of their squares
}
