data {
  int y_size1;
  vector[y_size1] y;
}
parameters {
  real mu, phi, theta;
  real<lower=0> sigma;
}
model {
  vector[y_size1] error;
  error[1] = y[1] - (mu + phi * mu);
  for (t in 2:y_size1) error[t] = y[t] - (mu + phi * y[t - 1] + theta * error[t - 1]);
  mu ~ normal(0, 10);
  [phi, theta] ~ normal(0, 2);
  sigma ~ cauchy(0, 2.5);
  error ~ normal(0, sigma);
}
