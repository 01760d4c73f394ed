functions {
  vector change(real t, vector y, real ka, real ke, real k12, real k21) {
    real absorbed = ka * y[1];
    real exchanged = k12 * y[2] - k21 * y[3];
    return [-absorbed, absorbed - ke * y[2] - exchanged, exchanged]';
  }
}
data {
  int solver;  // rk45, ckrk or bdf
  real rtol;
  real atol;
  int subjects;
  int doses;
  int samples;  // after each dose
  real amount;
  real interval;
  array[subjects, doses, samples] real times;
  array[subjects, doses, samples] real y;
}
parameters {
  vector[3] mu;  // of the logs of ka, the clearance and the volume
  vector<lower=0>[3] tau;
  array[subjects] vector[3] logs;
  real<lower=0> flow;
  real<lower=0> tissue;
  real<lower=0> sigma;
}
model {
  mu ~ normal(log([1, 5, 30]), 0.5);
  tau ~ lognormal(log(0.3), 0.5);
  flow ~ lognormal(log(8), 0.5);
  tissue ~ lognormal(log(60), 0.5);
  sigma ~ lognormal(-2, 1);
  for (s in 1:subjects) {
    vector[3] own = exp(logs[s]);
    real ke = own[2] / own[3];
    real k12 = flow / own[3];
    real k21 = flow / tissue;
    vector[3] state = rep_vector(0, 3);
    logs[s] ~ normal(mu, tau);
    for (d in 1:doses) {
      int stops = samples + (d < doses);
      real t0 = (d - 1) * interval;
      array[stops] real ts = head(append_array(times[s, d], {d * interval}), stops);
      array[stops] vector[3] z;
      state[1] += amount;
      if (solver == 1) z = ode_rk45_tol(change, state, t0, ts, rtol, atol, 100000, own[1], ke, k12, k21);
      else if (solver == 2) z = ode_ckrk_tol(change, state, t0, ts, rtol, atol, 100000, own[1], ke, k12, k21);
      else z = ode_bdf_tol(change, state, t0, ts, rtol, atol, 100000, own[1], ke, k12, k21);
      y[s, d] ~ lognormal(log(to_vector(z[1:samples, 2])) - logs[s, 3], sigma);
      state = z[stops];
    }
  }
}
