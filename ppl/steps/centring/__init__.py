"""Partially non-centred parameterisations of hierarchies and random walks, learnt in warm-up."""
