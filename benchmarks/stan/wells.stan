data {
  int dist_size1;
  array[dist_size1] int switched;
  vector[dist_size1] dist, arsenic, assoc, educ;
}
transformed data {
  matrix[dist_size1, 5] X;
  X[:, 1] = (dist - mean(dist)) / 100;
  X[:, 2] = arsenic - mean(arsenic);
  X[:, 3] = X[:, 1] .* X[:, 2];
  X[:, 4] = assoc;
  X[:, 5] = educ / 4;
}
parameters {
  real alpha;
  vector[5] beta;
}
model {
  switched ~ bernoulli_logit_glm(X, alpha, beta);
}
