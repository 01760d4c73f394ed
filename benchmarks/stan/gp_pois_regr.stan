data {
  int x_size1;
  array[x_size1] real x;
  array[x_size1] int k;
}
parameters {
  real<lower=0> rho, alpha;
  vector[x_size1] f_tilde;
}
transformed parameters {
  vector[x_size1] f = cholesky_decompose(add_diag(gp_exp_quad_cov(x, alpha, rho), 1e-10)) * f_tilde;
}
model {
  rho ~ gamma(25, 4);
  alpha ~ normal(0, 2);
  f_tilde ~ std_normal();
  k ~ poisson_log(f);
}
