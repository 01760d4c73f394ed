data {
  int y_size1;
  vector[y_size1] y;
}
parameters {
  simplex[2] theta1, theta2;
  positive_ordered[2] mu;
}
model {
  matrix[2, y_size1] log_emission;
  for (k in 1:2) log_emission[k] = -0.5 * square(y' - mu[k]);
  mu ~ normal([3, 10]', 1);
  target += hmm_marginal(log_emission, append_row(theta1', theta2'), [0.5, 0.5]');
}
