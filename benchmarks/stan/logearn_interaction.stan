data {
  int earn_size1;
  vector[earn_size1] earn, height, male;
}
transformed data {
  vector[earn_size1] log_earn = log(earn);
  matrix[earn_size1, 3] X = append_col(append_col(height, male), height .* male);
}
parameters {
  vector[4] beta;
  real<lower=0> sigma;
}
model {
  log_earn ~ normal_id_glm(X, beta[1], beta[2:4], sigma);
}
