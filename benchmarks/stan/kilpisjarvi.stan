data {
  int x_size1;
  vector[x_size1] x, y;
  real pmualpha, psalpha, pmubeta, psbeta;
}
transformed data {
  matrix[x_size1, 1] X = to_matrix(x);
}
parameters {
  real alpha, beta;
  real<lower=0> sigma;
}
model {
  alpha ~ normal(pmualpha, psalpha);
  beta ~ normal(pmubeta, psbeta);
  y ~ normal_id_glm(X, alpha, [beta]', sigma);
}
