data {
  int X_size1, X_size2;
  matrix[X_size1, X_size2] X;
  array[X_size1] int y;
}
parameters {
  real alpha;
  vector[X_size2] beta;
}
model {
  alpha ~ normal(0, 5);
  beta ~ normal(0, 2.5);
  y ~ bernoulli_logit_glm(X, alpha, beta);
}
