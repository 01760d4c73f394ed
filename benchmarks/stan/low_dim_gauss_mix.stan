data {
  int N;
  vector[N] y;
}
parameters {
  real<lower=0, upper=1> theta;
  ordered[2] mu;
  vector<lower=0>[2] sigma;
}
model {
  vector[N] first = log(theta / sigma[1]) - 0.5 * square((y - mu[1]) / sigma[1]);
  vector[N] second = log((1 - theta) / sigma[2]) - 0.5 * square((y - mu[2]) / sigma[2]);
  theta ~ beta(5, 5);
  mu ~ normal(0, 2);
  sigma ~ normal(0, 2);
  target += sum(first + log1p_exp(second - first));
}
