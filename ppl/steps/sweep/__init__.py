"""Element-by-element updates, which Metropolis, Gibbs and slice sampling share."""
