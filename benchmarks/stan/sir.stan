functions {
  vector change(real t, vector y, real beta, real gamma, real people) {
    real infections = beta * y[1] * y[2] / people;
    real recoveries = gamma * y[2];
    return [-infections, infections - recoveries, recoveries]';
  }
}
data {
  int solver;  // rk45, ckrk or bdf
  real rtol;
  real atol;
  int rows;
  array[rows] real times;
  array[rows] int y;
  real people;
}
parameters {
  real<lower=0> beta;
  real<lower=0> gamma;
  real<lower=0> first;
  real<lower=0> phi;
}
model {
  vector[3] y0 = [people - first, first, 0]';
  array[rows] vector[3] z;
  if (solver == 1) z = ode_rk45_tol(change, y0, 0, times, rtol, atol, 100000, beta, gamma, people);
  else if (solver == 2) z = ode_ckrk_tol(change, y0, 0, times, rtol, atol, 100000, beta, gamma, people);
  else z = ode_bdf_tol(change, y0, 0, times, rtol, atol, 100000, beta, gamma, people);
  beta ~ lognormal(log(0.5), 0.5);
  gamma ~ lognormal(log(0.2), 0.5);
  first ~ lognormal(log(5), 1);
  phi ~ lognormal(log(10), 1);
  y ~ neg_binomial_2(z[:, 2], phi);
}
