// The regressions of models/regressions.py, in one program so that it is compiled once.
data {
  int family;  // 0 logistic, 1 Poisson, 2 negative binomial, 3 Student's t, which has no `_glm`
  int J, X_size1, X_size2, group_size1;
  matrix[X_size1, X_size2] X;
  array[group_size1] int group;
  array[X_size1] real y;
}
transformed data {
  array[X_size1] int count = to_int(y);
  array[group_size1] int own;
  for (n in 1:group_size1) own[n] = group[n] + 1;
}
parameters {
  vector[X_size2] beta;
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
    if (family == 0) count ~ bernoulli_logit_glm(X, a[own], beta);
    else if (family == 1) count ~ poisson_log_glm(X, a[own], beta);
    else if (family == 2) count ~ neg_binomial_2_log_glm(X, a[own], beta, phi[1]);
    else y ~ student_t(nu[1], a[own] + X * beta, sigma[1]);
  } else {
    if (family == 0) count ~ bernoulli_logit_glm(X, alpha, beta);
    else if (family == 1) count ~ poisson_log_glm(X, alpha, beta);
    else if (family == 2) count ~ neg_binomial_2_log_glm(X, alpha, beta, phi[1]);
    else y ~ student_t(nu[1], alpha + X * beta, sigma[1]);
  }
}
