functions {
  vector change(real t, vector y, vector k) {
    real first = k[1] * y[1];
    real second = k[2] * square(y[2]);
    real third = k[3] * y[2] * y[3];
    return [third - first, first - second - third, second]';
  }
}
data {
  int solver;  // rk45, ckrk or bdf
  real rtol;
  real atol;
  int rows;
  array[rows] real times;
  array[rows] vector[3] y;
}
transformed data {
  vector[3] y0 = [1, 0, 0]';
}
parameters {
  vector<lower=0>[3] k;
  real<lower=0> sigma;
}
model {
  array[rows] vector[3] z;
  if (solver == 1) z = ode_rk45_tol(change, y0, 0, times, rtol, atol, 100000, k);
  else if (solver == 2) z = ode_ckrk_tol(change, y0, 0, times, rtol, atol, 100000, k);
  else z = ode_bdf_tol(change, y0, 0, times, rtol, atol, 100000, k);
  k ~ lognormal(log([0.05, 2e7, 2e4]), 1);
  sigma ~ lognormal(-2, 1);
  for (i in 1:3) y[:, i] ~ lognormal(log(z[:, i]), sigma);
}
