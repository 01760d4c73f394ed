data {
  int income_size1;
  vector[income_size1] partyid7, real_ideo, race_adj, age_discrete, educ1, gender, income;
}
transformed data {
  matrix[income_size1, 8] X;
  for (n in 1:income_size1) {
    real age = age_discrete[n];
    X[n] = [real_ideo[n], race_adj[n], age == 2, age == 3, age == 4, educ1[n], gender[n], income[n]];
  }
}
parameters {
  vector[9] beta;
  real<lower=0> sigma;
}
model {
  partyid7 ~ normal_id_glm(X, beta[1], beta[2:9], sigma);
}
