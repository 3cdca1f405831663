// Divergence type III: do groups turn at different ages, and by different amounts?
//
//   outcome = intercept + slope (age - centre) + slope_change max(age - change_point, 0) + noise
//
// All four effects vary by person and are jointly normal; groups differ in their mean slope
// change and change point.
// They are integrated out, so only population parameters are sampled.
// Source: Buscot et al. (2017), BMC Medical Research Methodology 17:86, model F.
functions {
  #include functions/visits.stanfunctions
  #include functions/effects.stanfunctions
  #include functions/curves.stanfunctions
  #include functions/likelihood.stanfunctions
  #include functions/rule.stanfunctions
}
data {
  int<lower=1> N; // people
  int<lower=N> R; // rows, in any order
  int<lower=2> G; // groups; the first is the reference
  array[R] int<lower=1, upper=N> person;
  array[R] int<lower=1, upper=G> group;
  vector[R] age; // in any unit
  vector<lower=-1e100, upper=1e100>[R] outcome;
  real centre; // the age at which the intercept is read
  int<lower=0, upper=6> correlations; // 0: independent effects; 1: slope with slope change; 6: all
  
  // Priors, in the data's units. Vectors hold intercept, slope, slope change and change point.
  vector[4] prior_mean;
  vector<lower=0>[4] prior_sd;
  vector<lower=0>[4] prior_diff_sd; // differences are normal around zero
  vector<lower=0>[4] prior_spread; // root mean square of the SDs between people
  real<lower=0> prior_shrinkage; // pulls correlations towards zero; 0 for none
  real<lower=0> prior_sigma; // scale of a half-normal
  int<lower=0, upper=1> prior_only;
  
  // The integral over a person's change point: on a grid, or far faster at a few nodes that suit
  // the pilots. A pilot is an estimate of the parameters, in the order of their declaration.
  int<lower=1> grid_size; // 64 is usually enough: doubling it should change nothing
  int<lower=0> nodes; // 0 for the grid; 4 is usually enough with a pilot at the mode
  int<lower=0> P;
  array[P] vector[7 + 2 * G + correlations] pilot;
  
  int<lower=0, upper=N> log_lik_size; // N: one entry per person; 1: their total; 0: none
}
transformed data {
  array[R] int order = visit_order(person, age);
  array[N + 1] int start = first_visits(person, N);
  vector[R] time = age[order] - centre;
  matrix[G - 1, 2 * (G - 1)] twice = append_col(identity_matrix(G - 1), identity_matrix(G - 1));
  matrix[N, 2 * (G - 1)] design = group_indicators(person, group, N, G) * twice;
  matrix[G, 2 * (G - 1)] group_design = identity_matrix(G)[ : , 2 : G] * twice;
  array[2 * (G - 1)] int acts_on = append_array(rep_array(3, G - 1), rep_array(4, G - 1));
  vector[R] y = outcome[order];
  array[7] vector[R] sums = visit_sums(start, time, y, 1.0);
  array[8] vector[N] total = person_sums(sums, start);
  array[nodes] vector[N] node;
  matrix[N, nodes] log_weight;
  (node, log_weight) = pilot_rule(nodes, grid_size, pilot, y, start, time, design, acts_on,
                                  correlations, centre);
  array[nodes, 4] vector[N] hinge = hinge_sums(node, sums, start, time);
  vector[4 + correlations] spread_scale = spread_scales(prior_spread, correlations);
  vector[4] unit = prior_sd / 5; // so that sampling and default starts do not depend on units
}
parameters {
  real<offset=prior_mean[1], multiplier=unit[1]> intercept;
  real<offset=prior_mean[2], multiplier=unit[2]> slope;
  real<offset=prior_mean[3], multiplier=unit[3]> slope_change;
  real<offset=prior_mean[4], multiplier=unit[4]> change_point;
  vector<multiplier=prior_diff_sd[3] / 5>[G - 1] slope_change_diff;
  vector<multiplier=prior_diff_sd[4] / 5>[G - 1] change_point_diff;
  vector<lower=0>[4] own_sd;
  vector<multiplier=tail(spread_scale, correlations) / 5>[correlations] shared_sd;
  real<lower=0> sigma;
}
transformed parameters {
  vector[4] typical = [intercept, slope, slope_change, change_point]';
  vector[2 * (G - 1)] diff = append_row(slope_change_diff, change_point_diff);
  matrix[4, 4] spread = spread_matrix(own_sd, shared_sd);
  real log_prior = normal_lpdf(typical | prior_mean, prior_sd)
                   + normal_lpdf(diff | 0, prior_diff_sd[acts_on])
                   + spread_log_prior(own_sd, shared_sd, spread_scale, prior_shrinkage)
                   + normal_lpdf(sigma | 0, prior_sigma);
}
model {
  target += log_prior;
  if (!prior_only) {
    matrix[N, 4] mean_effect = effect_means(typical, diff, design, acts_on, centre);
    if (nodes > 0) {
      target += rule_log_lik(node, log_weight, hinge, total, mean_effect, spread, sigma);
    } else {
      target += grid_log_lik(grid_size, sums, start, time, mean_effect, spread, sigma);
    }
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
    matrix[N, 4] mean_effect = effect_means(typical, diff, design, acts_on, centre);
    vector[N] each = person_log_lik(node, log_weight, hinge, grid_size, sums, start, time,
                                    mean_effect, spread, sigma);
    log_lik = log_lik_size == 1 ? [sum(each)]' : each;
  }
  real log_density = log_prior + sum(log_lik);
}

