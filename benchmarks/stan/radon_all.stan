data {
  int J, log_radon_size1;
  array[log_radon_size1] int county_idx;
  vector[log_radon_size1] log_uppm, floor_measure, log_radon;
}
transformed data {
  matrix[log_radon_size1, 2] X = append_col(log_uppm, floor_measure);
}
parameters {
  real mu_alpha;
  real<lower=0> sigma_alpha, sigma_y;
  vector[J] alpha_raw;
  vector[2] beta;
}
transformed parameters {
  vector[J] alpha = mu_alpha + sigma_alpha * alpha_raw;
}
model {
  mu_alpha ~ normal(0, 10);
  sigma_alpha ~ std_normal();
  alpha_raw ~ std_normal();
  beta ~ normal(0, 10);
  sigma_y ~ std_normal();
  log_radon ~ normal_id_glm(X, alpha[county_idx], beta, sigma_y);
}
