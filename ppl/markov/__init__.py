"""Finite Markov chains."""

from ppl.markov.chain import MarkovChain

__all__ = ["MarkovChain"]
