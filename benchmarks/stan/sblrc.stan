data {
  int X_size1, X_size2;
  matrix[X_size1, X_size2] X;
  vector[X_size1] y;
}
parameters {
  vector[X_size2] beta;
  real<lower=0> sigma;
}
model {
  beta ~ normal(0, 10);
  sigma ~ normal(0, 10);
  y ~ normal_id_glm(X, 0, beta, sigma);
}
