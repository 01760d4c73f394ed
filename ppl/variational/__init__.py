"""Variational inference: the Gaussian that is closest to the posterior."""

from ppl.variational import callbacks
from ppl.variational.approximation import Approximation, FullRank, MeanField, sample_approx
from ppl.variational.fitting import ADVI, FullRankADVI, Inference, fit
from ppl.variational.legacy import advi, sample_vp
from ppl.variational.minibatch import Minibatch
from ppl.variational.optimizers import (
    adadelta,
    adagrad,
    adagrad_window,
    adam,
    adamax,
    momentum,
    nesterov_momentum,
    rmsprop,
    sgd,
)

__all__ = [
    "ADVI",
    "Approximation",
    "FullRank",
    "FullRankADVI",
    "Inference",
    "MeanField",
    "Minibatch",
    "adadelta",
    "adagrad",
    "adagrad_window",
    "adam",
    "adamax",
    "advi",
    "callbacks",
    "fit",
    "momentum",
    "nesterov_momentum",
    "rmsprop",
    "sample_approx",
    "sample_vp",
    "sgd",
]
