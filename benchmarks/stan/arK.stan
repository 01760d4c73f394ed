data {
  int K, y_size1;
  vector[y_size1] y;
}
transformed data {
  int N = y_size1 - K;
  vector[N] later = tail(y, N);
  matrix[N, K] lagged;
  for (k in 1:K) lagged[:, k] = segment(y, K + 1 - k, N);
}
parameters {
  real alpha;
  vector[K] beta;
  real<lower=0> sigma;
}
model {
  alpha ~ normal(0, 10);
  beta ~ normal(0, 10);
  sigma ~ cauchy(0, 2.5);
  later ~ normal_id_glm(lagged, alpha, beta, sigma);
}
