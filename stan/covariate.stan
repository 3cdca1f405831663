// How do groups diverge, allowing for covariates that change between visits?
//
//   outcome = intercept + slope (age - centre) + slope_change max(age - change_point, 0)
//             + effect covariate + noise
//
// The person effects are those of cohort.stan. The noise is independent, with an SD for each age range.
// A covariate with gaps is normal around a linear mean and missing at random; its missing values are
// integrated out, so their rows stay in the fit.
// Source: Buscot et al. (2017), BMC Medical Research Methodology 17:86.
functions {
  #include functions/visits.stanfunctions
  #include functions/effects.stanfunctions
  #include functions/curves.stanfunctions
  #include functions/likelihood.stanfunctions
  #include functions/rule.stanfunctions
  #include functions/covariates.stanfunctions
}
data {
  int<lower=1> N; // people
  int<lower=N> R; // rows, in any order
  int<lower=1> G; // groups; the first is the reference
  array[R] int<lower=1, upper=N> person;
  vector[R] age; // in any unit
  vector<lower=-1e100, upper=1e100>[R] outcome;
  real centre; // the age at which the intercept is read
  int<lower=0, upper=6> correlations; // 0: independent effects; 1: slope with slope change; 6: all
  
  int<lower=0> D; // differences
  matrix[N, D] design; // indicators of groups and cohorts, and standardised baseline covariates
  array[D] int<lower=1, upper=4> acts_on; // 1 intercept, 2 slope, 3 slope change, 4 change point
  matrix[G, D] group_design; // each group's row at the reference cohort and mean covariates
  
  int<lower=1> B; // age ranges, each with its own residual SD
  array[R] int<lower=1, upper=B> band;
  int<lower=0> V; // time-varying covariates
  matrix[R, V] covariate; // standardised; 0 where missing
  int<lower=1> E; // effects of each covariate: 1, or one per group
  array[R] int<lower=1, upper=E> effect_group;
  int<lower=0, upper=V> W; // the first W covariates have gaps
  matrix<lower=0, upper=1>[R, W] missing;
  int<lower=1> M;
  matrix[R, M] covariate_design; // predicts their means: a constant, and perhaps group and age
  
  // Priors, in the data's units. Vectors hold intercept, slope, slope change and change point.
  vector[4] prior_mean;
  vector<lower=0>[4] prior_sd;
  vector<lower=0>[4] prior_diff_sd; // differences are normal around zero
  vector<lower=0>[4] prior_spread; // root mean square of the SDs between people
  real<lower=0> prior_shrinkage; // pulls correlations towards zero; 0 for none
  real<lower=0> prior_sigma; // scale of a half-normal
  real<lower=0> prior_effect_sd; // of a covariate's effect per SD, normal around zero
  real<lower=0> prior_covariate_sd; // of the covariates' means and SDs
  int<lower=0, upper=1> prior_only;
  
  // The integral over a person's change point: on a grid, or far faster at a few nodes that suit
  // the pilots. A pilot is an estimate of the parameters, in the order of their declaration.
  int<lower=1> grid_size; // 64 is usually enough: doubling it should change nothing
  int<lower=0> nodes; // 0 for the grid; 4 is usually enough with a pilot at the mode
  int<lower=0> P;
  array[P] vector[8 + D + correlations + B + E * V + (M + 1) * W] pilot;
  
  int<lower=0, upper=N> log_lik_size; // N: one entry per person; 1: their total; 0: none
}
transformed data {
  array[R] int order = visit_order(person, age);
  array[N + 1] int start = first_visits(person, N);
  vector[R] time = age[order] - centre;
  array[W] matrix[M + 1, M + 1] observed = observed_products(covariate, missing, covariate_design);
  vector[W] observed_rows = R - columns_dot_self(missing)';
  array[nodes] vector[N] node;
  matrix[N, nodes] log_weight;
  {
    array[P, 7] vector[R] sums;
    for (p in 1 : P) {
      array[2] vector[R] visit = adjusted_visits(order, outcome, band, covariate, effect_group,
                                                 missing, covariate_design,
                                                 tail(pilot[p], B + E * V + (M + 1) * W), B, E);
      sums[p] = visit_sums(start, time, visit[1], visit[2]);
    }
    (node, log_weight) = pilot_rule(nodes, grid_size, pilot, sums, start, time, design, acts_on,
                                    correlations, centre);
  }
  vector[4 + correlations] spread_scale = spread_scales(prior_spread, correlations);
  vector[4] unit = prior_sd / 5; // so that sampling and default starts do not depend on units
}
parameters {
  real<offset=prior_mean[1], multiplier=unit[1]> intercept;
  real<offset=prior_mean[2], multiplier=unit[2]> slope;
  real<offset=prior_mean[3], multiplier=unit[3]> slope_change;
  real<offset=prior_mean[4], multiplier=unit[4]> change_point;
  vector<multiplier=prior_diff_sd[acts_on] / 5>[D] diff;
  vector<lower=0>[4] own_sd;
  vector<multiplier=tail(spread_scale, correlations) / 5>[correlations] shared_sd;
  vector<lower=0>[B] sigma;
  matrix<multiplier=prior_effect_sd / 5>[E, V] effect;
  matrix[M, W] covariate_mean;
  vector<lower=0>[W] covariate_sd;
}
transformed parameters {
  vector[4] typical = [intercept, slope, slope_change, change_point]';
  matrix[4, 4] spread = spread_matrix(own_sd, shared_sd);
  real log_prior = normal_lpdf(typical | prior_mean, prior_sd)
                   + normal_lpdf(diff | 0, prior_diff_sd[acts_on])
                   + spread_log_prior(own_sd, shared_sd, spread_scale, prior_shrinkage)
                   + normal_lpdf(sigma | 0, prior_sigma)
                   + normal_lpdf(to_vector(effect) | 0, prior_effect_sd)
                   + normal_lpdf(append_row(to_vector(covariate_mean), covariate_sd) | 0,
                                 prior_covariate_sd);
  real covariate_log_lik = observed_log_lik(observed, observed_rows, covariate_mean, covariate_sd);
}
model {
  target += log_prior;
  if (!prior_only) {
    array[2] vector[R] visit = adjusted_visits(order, outcome, band, covariate, effect_group,
                                               missing, covariate_design, sigma, effect,
                                               covariate_mean, covariate_sd);
    array[7] vector[R] sums = visit_sums(start, time, visit[1], visit[2]);
    matrix[N, 4] mean_effect = effect_means(typical, diff, design, acts_on, centre);
    if (nodes > 0) {
      array[nodes, 4] vector[N] hinge = hinge_sums(node, sums, start, time);
      array[8] vector[N] total = person_sums(sums, start);
      target += rule_log_lik(node, log_weight, hinge, total, mean_effect, spread, 1.0);
    } else {
      target += grid_log_lik(grid_size, sums, start, time, mean_effect, spread);
    }
    target += covariate_log_lik;
  }
}
generated quantities {
  vector[4] effect_sd = effect_sds(spread);
  vector[correlations] correlation = effect_correlations(spread, correlations);
  vector[G - 1] parting_age; // the age of divergence, if the groups do diverge
  array[2] matrix[G, 3] vertex; // the typical curves over the observed ages
  {
    matrix[G, 4] group_effect = effect_means(typical, diff, group_design, acts_on, centre);
    parting_age = parting_ages(group_effect, centre);
    vertex = curve_vertices(group_effect, min(age), max(age), centre);
  }
  vector[log_lik_size] log_lik;
  if (log_lik_size > 0) {
    array[2] vector[R] visit = adjusted_visits(order, outcome, band, covariate, effect_group,
                                               missing, covariate_design, sigma, effect,
                                               covariate_mean, covariate_sd);
    array[7] vector[R] sums = visit_sums(start, time, visit[1], visit[2]);
    matrix[N, 4] mean_effect = effect_means(typical, diff, design, acts_on, centre);
    vector[N] each = person_log_lik(node, log_weight, grid_size, sums, start, time, mean_effect,
                                    spread);
    log_lik = log_lik_size == 1 ? [sum(each)]' : each;
  }
  real log_density = log_prior + sum(log_lik) + covariate_log_lik;
}

