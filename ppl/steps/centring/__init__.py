"""Learnt centring of hierarchical priors and random walks."""
