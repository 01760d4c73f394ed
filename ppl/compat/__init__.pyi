from . import arviz as arviz
from . import theano as theano
from .aliases import install as install
