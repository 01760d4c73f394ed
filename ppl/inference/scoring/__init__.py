"""The parts of cross-validation and of the evidence: held-out rows, refits and integrals."""
