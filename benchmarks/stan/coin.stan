data {
  int tosses, heads;
}
parameters {
  real<lower=0, upper=1> p;
}
model {
  p ~ beta(12, 12);
  heads ~ binomial(tosses, p);
}
