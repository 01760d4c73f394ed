data {
  int X_size1, X_size2;
  matrix[X_size1, X_size2] X;
  vector[X_size1] Y;
}
transformed data {
  int K = X_size2 - 1;
  matrix[X_size1, K] centred;
  for (k in 1:K) centred[:, k] = X[:, k + 1] - mean(X[:, k + 1]);
}
parameters {
  vector[K] b;
  real Intercept;
  real<lower=0> sigma;
}
model {
  b ~ std_normal();
  Intercept ~ student_t(3, 8, 10);
  sigma ~ student_t(3, 0, 10);
  Y ~ normal_id_glm(centred, Intercept, b, sigma);
}
