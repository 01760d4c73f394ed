"""Single-site updates, which Metropolis, Gibbs and slice sampling share."""
