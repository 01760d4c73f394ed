data {
  int y_size1, y_size2;
  array[y_size1, y_size2] int y;
}
parameters {
  real<lower=0> sigma_theta, sigma_a, sigma_b;
  real mu_b;
  vector[y_size2] theta;
  vector[y_size1] a_raw, b;
}
transformed parameters {
  vector[y_size1] a = exp(sigma_a * a_raw);
}
model {
  [sigma_theta, sigma_a, sigma_b] ~ cauchy(0, 2);
  theta ~ normal(0, sigma_theta);
  a_raw ~ std_normal();
  mu_b ~ normal(0, 5);
  b ~ normal(mu_b, sigma_b);
  for (i in 1:y_size1) y[i] ~ bernoulli_logit(a[i] * (theta - b[i]));
}
