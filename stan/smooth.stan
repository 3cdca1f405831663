// How do the groups' mean curves differ, whatever their shape?
//
//   outcome = curve(age) + difference(age) + covariates + sd(age) deviation(age) + sigma(age) noise
//
// The curve, each group's difference and each baseline covariate's effect are penalised splines.
// A person's deviation is a constant plus a smooth process, and is integrated out. The logs of sd
// and sigma are linear between knots, and each group has its own factor on both.
functions {
  #include functions/visits.stanfunctions
  #include functions/covariates.stanfunctions
  #include functions/splines.stanfunctions
  #include functions/deviations.stanfunctions
  #include functions/regression.stanfunctions
  
  /**
   * Each sorted row's residual and noise variance in units of sd, and then sd itself.
   *
   * @param moment Each row's place in `basis` and `knots`, which hold each distinct time once
   */
  array[] vector scaled_visits(data vector y,
                               array[] int moment,
                               data matrix basis,
                               data matrix row_design,
                               data matrix knots,
                               array[] int row_group,
                               data matrix covariate,
                               array[] int effect_group,
                               data matrix missing,
                               data matrix covariate_design,
                               matrix curves,
                               vector log_sd,
                               vector log_sd_ratio,
                               vector log_sigma,
                               vector log_sigma_ratio,
                               matrix effect,
                               matrix covariate_mean,
                               vector covariate_sd) {
    int R = rows(y);
    vector[R] spread = by_age_and_group(knots, log_sd, log_sd_ratio, moment, row_group);
    vector[R] sigma = by_age_and_group(knots, log_sigma, log_sigma_ratio, moment, row_group);
    vector[R] residual = y;
    if (cols(covariate) > 0) {
      array[R] int each = linspaced_int_array(R, 1, R);
      array[2] vector[R] adjusted = adjusted_visits(each, y, each, covariate, effect_group,
                                                    missing, covariate_design, sigma, effect,
                                                    covariate_mean, covariate_sd);
      residual = adjusted[1];
      sigma = adjusted[2];
    }
    for (d in 1 : cols(curves)) {
      vector[rows(basis)] curve = basis * curves[ : , d];
      residual -= row_design[ : , d] .* curve[moment];
    }
    return {residual ./ spread, square(sigma ./ spread), spread};
  }
}
data {
  int<lower=1> N; // people
  int<lower=N> R; // rows, in any order
  int<lower=1> G; // groups; the first is the reference
  array[R] int<lower=1, upper=N> person;
  array[R] int<lower=1, upper=G> group;
  vector<lower=0, upper=1>[R] clock; // any rising function of age, such as its share of the range
  vector<lower=-1e100, upper=1e100>[R] outcome;
  int<lower=2> J; // knots of sd and sigma
  
  int<lower=1> D; // curves, which add up to a person's mean
  matrix[N, D] design; // a constant, indicators of groups and factors, and standardised covariates
  matrix[G, D] group_design; // each group's row at the reference levels and mean covariates
  int<lower=4> K; // splines
  array[D] int<lower=1, upper=K> terms; // of each curve: 1 for a constant, 2 for a line, K for all
  int<lower=1> B; // degrees of smoothness to learn
  array[D] int<lower=1, upper=B> smoothness; // which of them each curve has
  
  int<lower=0> V; // time-varying covariates
  matrix[R, V] covariate; // standardised; 0 where missing
  int<lower=1> E; // effects of each covariate: 1, or one per group
  array[R] int<lower=1, upper=E> effect_group;
  int<lower=0, upper=V> W; // the first W covariates have gaps
  matrix<lower=0, upper=1>[R, W] missing;
  int<lower=1> M;
  matrix[R, M] covariate_design; // predicts their means: a constant, and perhaps group and age
  
  // Priors, in the outcome's units.
  real prior_mean; // of the outcome
  vector<lower=0>[D] prior_level_sd; // of each curve's level, and of half its rise
  vector<lower=0>[B] prior_bend; // median of the bends' SD
  real<lower=0> prior_sd; // median of the SD between people
  real<lower=0> prior_sigma; // median of the noise's SD
  real<lower=0> prior_ratio_sd; // of the log of a group's factors
  real<lower=0> prior_lasting_sd; // of the logit of the share that is constant
  vector<lower=0>[2] prior_rate; // median, and SD of the log
  real<lower=0> prior_effect_sd; // of a covariate's effect per SD, normal around zero
  real<lower=0> prior_covariate_sd; // of the covariates' means and SDs
  int<lower=0, upper=1> prior_only;
  
  // These change only the speed. Zeros will do as a pilot; `information` at a rough fit is far better.
  matrix[sum(terms) + E * V + 1, sum(terms) + E * V + 1] pilot;
  real<lower=0> unit; // of the SDs' parameters: 2 / sqrt(N) suits optimisers and default metrics
  int<lower=0, upper=1> at_pilot; // 1 holds the coefficients at their conditional mean, to find modes
  
  // What to report.
  int<lower=0> A;
  vector<lower=0, upper=1>[A] curve_clock;
  int<lower=0, upper=N> log_lik_size; // N: one entry per person; 1: their total; 0: none
  int<lower=0> C; // cells in which residuals are summed
  array[(C > 0) * R] int<lower=1, upper=C> cell;
  int<lower=0, upper=1> save_people;
  int<lower=0, upper=1> save_information;
}
transformed data {
  array[R] int order = visit_order(person, clock);
  array[N + 1] int start = first_visits(person, N);
  array[R] int row_group = group[order];
  vector[R] time = clock[order];
  vector[R] y = outcome[order] - prior_mean;
  array[R] int moment = distinct_ranks(time);
  vector[max(moment)] distinct_time;
  distinct_time[moment] = time;
  matrix[max(moment), K] basis = spline_basis(distinct_time, K);
  matrix[max(moment), J] knots = knot_weights(distinct_time, J);
  matrix[R, D] row_design = design[person[order]];
  matrix[A, K] curve_basis = spline_basis(curve_clock, K);
  matrix[A, J] curve_knots = knot_weights(curve_clock, J);
  
  matrix[R, V] x = covariate[order];
  array[R] int x_group = effect_group[order];
  matrix[R, W] x_missing = missing[order];
  matrix[R, M] x_design = covariate_design[order];
  array[W] matrix[M + 1, M + 1] observed = observed_products(covariate, missing, covariate_design);
  vector[W] observed_rows = R - columns_dot_self(missing)';
  
  array[R] real step = visit_steps(time, start);
  array[2] int shape = dims(row_blocks(start).1);
  array[shape[1], shape[2]] int block_rows;
  array[shape[1], 1] int block_sizes;
  (block_rows, block_sizes) = row_blocks(start);
  array[shape[1], shape[2]] real block_steps;
  for (b in 1 : shape[1]) {
    block_steps[b] = step[block_rows[b]];
  }
  
  int P = sum(terms) + E * V;
}
parameters {
  vector<offset=log(prior_sd), multiplier=unit>[J] log_sd;
  vector<offset=log(prior_sigma), multiplier=unit>[J] log_sigma;
  vector<multiplier=unit>[G - 1] log_sd_ratio;
  vector<multiplier=unit>[G - 1] log_sigma_ratio;
  real<multiplier=sqrt(unit)> logit_lasting; // the share of a deviation's variance that is constant
  real<offset=log(prior_rate[1]), multiplier=unit> log_rate; // at which the rest is forgotten, on the clock
  vector<offset=log(prior_bend)>[B] log_bend;
  matrix<multiplier=unit>[M, W] covariate_mean;
  vector<multiplier=unit>[W] log_covariate_sd;
  vector[(1 - at_pilot) * P] score; // stands for the curves' coefficients and the covariates' effects
}
transformed parameters {
  real lasting = inv_logit(logit_lasting);
  real rate = exp(log_rate);
  vector[W] covariate_sd = exp(log_covariate_sd);
  vector[P] coefficient;
  real log_prior;
  real log_jacobian;
  {
    vector[P] coefficient_sd = append_row(
                                          coefficient_sds(terms, prior_level_sd,
                                                          exp(log_bend)[smoothness]),
                                          rep_vector(prior_effect_sd, E * V));
    (coefficient, log_jacobian) = coefficients_at(score, coefficient_sd, pilot);
    log_prior = normal_lpdf(coefficient | 0, coefficient_sd)
                + normal_lpdf(log_bend | log(prior_bend), 1.5)
                + normal_lpdf(mean(log_sd) | log(prior_sd), 1)
                + normal_lpdf(mean(log_sigma) | log(prior_sigma), 1)
                + normal_lpdf(tail(log_sd, J - 1) | head(log_sd, J - 1), 0.5)
                + normal_lpdf(tail(log_sigma, J - 1) | head(log_sigma, J - 1), 0.5)
                + normal_lpdf(append_row(log_sd_ratio, log_sigma_ratio) | 0, prior_ratio_sd)
                + normal_lpdf(logit_lasting | 0, prior_lasting_sd)
                + normal_lpdf(log_rate | log(prior_rate[1]), prior_rate[2])
                + normal_lpdf(append_row(to_vector(covariate_mean), covariate_sd) | 0,
                              prior_covariate_sd)
                + sum(log_covariate_sd);
  }
  matrix[K, D] curves = coefficient_columns(coefficient, terms, K);
  matrix[E, V] effect = to_matrix(tail(coefficient, E * V), E, V);
  real covariate_log_lik = observed_log_lik(observed, observed_rows, covariate_mean, covariate_sd);
}
model {
  target += log_prior + log_jacobian;
  if (!prior_only) {
    array[3] vector[R] visit = scaled_visits(y, moment, basis, row_design, knots, row_group, x,
                                             x_group, x_missing, x_design, curves, log_sd,
                                             log_sd_ratio, log_sigma, log_sigma_ratio, effect,
                                             covariate_mean, covariate_sd);
    target += deviation_log_density(visit[1], visit[2], lasting, rate, block_rows, block_steps,
                block_sizes)
              - sum(log(visit[3])) + covariate_log_lik;
  }
}
generated quantities {
  // At each curve_clock: every group's mean, and the reference's SDs.
  matrix[G, A] curve = prior_mean + group_design * (curve_basis * curves)';
  vector[A] sd_curve = exp(curve_knots * log_sd);
  vector[A] sigma_curve = exp(curve_knots * log_sigma);
  vector[D] level = curves[1]'; // of each curve: about its average over the clock
  matrix[E, V] covariate_effect = effect;
  
  vector[log_lik_size] log_lik;
  vector[C] cell_residual = zeros_vector(C);
  // People's own curves, as mean and SD, at each curve_clock and at their visits. With prior_only,
  // these take no notice of their outcomes.
  array[2 * save_people] matrix[N, A] own_curve;
  array[2 * save_people] vector[R] own_visit;
  vector[save_people * R] residual; // given the person's earlier visits, and standardised
  matrix[save_information * (P + 1), save_information * (P + 1)] information;
  if (log_lik_size + C + save_people + save_information > 0) {
    array[3] vector[R] visit = scaled_visits(y, moment, basis, row_design, knots, row_group, x,
                                             x_group, x_missing, x_design, curves, log_sd,
                                             log_sd_ratio, log_sigma, log_sigma_ratio, effect,
                                             covariate_mean, covariate_sd);
    array[2] vector[R] predicted = prediction_errors(visit[1], visit[2], step, lasting, rate);
    vector[R] each = -0.5
                     * (square(predicted[1]) ./ predicted[2]
                        + log(2 * pi() * predicted[2] .* square(visit[3])));
    if (log_lik_size == 1) {
      log_lik[1] = sum(each);
    } else {
      for (i in 1 : log_lik_size) {
        log_lik[i] = sum(each[start[i] : start[i + 1] - 1]);
      }
    }
    for (r in 1 : size(cell)) {
      cell_residual[cell[order[r]]] += predicted[1, r] / sqrt(predicted[2, r]);
    }
    if (save_people) {
      residual[order] = predicted[1] ./ sqrt(predicted[2]);
      for (i in 1 : N) {
        int from = start[i];
        int to = start[i + 1] - 1;
        vector[K] own = curves * design[i]';
        vector[A + to - from + 1] wanted = append_row(curve_clock, time[from : to]);
        array[2] vector[rows(wanted)] found = {zeros_vector(rows(wanted)),
                                               ones_vector(rows(wanted))};
        if (!prior_only) {
          found = own_deviation(wanted, time[from : to], visit[1, from : to], visit[2, from : to],
                                lasting, rate);
        }
        vector[rows(wanted)] spread = append_row(
                                                 sd_curve
                                                 * exp(
                                                       append_row(0, log_sd_ratio)[row_group[from]]),
                                                 visit[3, from : to]);
        found[1] = prior_mean + append_row(curve_basis * own, basis[moment[from : to]] * own)
                   + spread .* found[1];
        found[2] = spread .* found[2];
        for (m in 1 : 2) {
          own_curve[m, i] = head(found[m], A)';
          own_visit[m, order[from : to]] = tail(found[m], to - from + 1);
        }
      }
    }
    if (save_information) {
      matrix[R, E * V] predictors = covariate_predictors(x, x_group, E, x_missing, x_design,
                                      covariate_mean);
      information = coefficient_information(basis, moment, terms, design,
                      append_col(predictors, y), time, start, visit[3], visit[2], lasting, rate);
    }
  }
  real log_density = log_prior + log_jacobian + (prior_only ? 0 : sum(log_lik) + covariate_log_lik);
}
