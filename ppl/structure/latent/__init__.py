"""Latent Gaussian blocks: found in the graph, and integrated out or standardised."""
