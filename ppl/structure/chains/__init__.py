"""Markov chains of discrete states, found from the graph and summed out."""
