data {
  matrix[40, 3] X;
  vector[40] y;
}
parameters {
  vector[3] beta;
  real<lower=0> scale;
}
model {
  beta ~ normal(0, 3);
  scale ~ exponential(1);
  y ~ double_exponential(X * beta, scale);
}
