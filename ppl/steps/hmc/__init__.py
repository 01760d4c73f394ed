"""NUTS and Hamiltonian Monte Carlo, with their warm-up."""
