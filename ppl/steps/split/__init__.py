"""Large data: a Gaussian fitted to the whole posterior, and the sampler that it guides."""
