// The models of benchmarks/regressions.py, in one program so that it is compiled once.
// Stan has `_glm` densities for the first two families, and none for Student's t.
data {
  int family, N, K, J;
  matrix[N, K] X;
  array[J > 0 ? N : 0] int group;
  array[family < 3 ? N : 0] int count;
  vector[family == 3 ? N : 0] y;
}
parameters {
  vector[K] beta;
  real alpha;
  array[J > 0] real<lower=0> tau;
  vector[J] a;
  array[family == 2] real<lower=0> phi;
  array[family == 3] real<lower=0> sigma, nu;
}
model {
  beta ~ normal(0, 2.5);
  alpha ~ normal(0, 5);
  tau ~ normal(0, 1);
  phi ~ gamma(2, 0.5);
  sigma ~ normal(0, 2);
  nu ~ gamma(2, 0.1);
  if (J > 0) {
    a ~ normal(alpha, tau[1]);
    if (family == 1) count ~ bernoulli_logit_glm(X, a[group], beta);
    else if (family == 2) count ~ neg_binomial_2_log_glm(X, a[group], beta, phi[1]);
    else y ~ student_t(nu[1], a[group] + X * beta, sigma[1]);
  } else {
    if (family == 1) count ~ bernoulli_logit_glm(X, alpha, beta);
    else if (family == 2) count ~ neg_binomial_2_log_glm(X, alpha, beta, phi[1]);
    else y ~ student_t(nu[1], alpha + X * beta, sigma[1]);
  }
}
