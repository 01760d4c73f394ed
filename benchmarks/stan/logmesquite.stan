data {
  int N;
  vector[N] weight, diam1, diam2, canopy_height, total_height, density, group;
}
transformed data {
  vector[N] y = log(weight);
  matrix[N, 6] X = append_col(log([diam1', diam2', canopy_height', total_height', density'])', group);
}
parameters {
  vector[7] beta;
  real<lower=0> sigma;
}
model {
  y ~ normal_id_glm(X, beta[1], beta[2:7], sigma);
}
