functions {
  vector change(real t, vector z, vector theta) {
    return [z[1] * (theta[1] - theta[2] * z[2]), z[2] * (theta[4] * z[1] - theta[3])]';
  }
}
data {
  int solver;  // rk45, ckrk or bdf
  real rtol;
  real atol;
  int rows;
  array[rows] real times;
  array[rows] vector[2] y;
  vector[2] y_first;
}
parameters {
  vector<lower=0>[4] theta;
  vector<lower=0>[2] first;
  vector<lower=0>[2] sigma;
}
model {
  array[rows] vector[2] z;
  if (solver == 1) z = ode_rk45_tol(change, first, 0, times, rtol, atol, 100000, theta);
  else if (solver == 2) z = ode_ckrk_tol(change, first, 0, times, rtol, atol, 100000, theta);
  else z = ode_bdf_tol(change, first, 0, times, rtol, atol, 100000, theta);
  theta ~ normal([1, 0.05, 1, 0.05], [0.5, 0.05, 0.5, 0.05]);
  first ~ lognormal(log(10), 1);
  sigma ~ lognormal(-1, 1);
  y_first ~ lognormal(log(first), sigma);
  for (k in 1:2) y[:, k] ~ lognormal(log(z[:, k]), sigma[k]);
}
