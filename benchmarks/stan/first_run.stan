data {
  int X_size1, X_size2;
  matrix[X_size1, X_size2] X;
  vector[X_size1] y;
}
parameters {
  vector[X_size2] beta;
  real<lower=0> scale;
}
model {
  beta ~ normal(0, 3);
  scale ~ exponential(1);
  y ~ double_exponential(X * beta, scale);
}
