"""Step methods for latent Gaussian blocks."""
