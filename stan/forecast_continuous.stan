// What will these children measure, at any age within the fitted range?
//
// Log height and log weight follow smooth mean curves, and each covariate adds a curve of its own.
// A child's deviation from them is linear between knots. From knot to knot it takes a step that
// depends on where the child is and on the last step, in a way that changes smoothly with age.
// Measurements add independent noise, and the deviation in build (log BMI) is then skewed.
// The children's deviations are integrated out exactly.
//
// This extends the model of Kauppala, Susi and Kulathinal (doi:10.1002/sim.70421).
// To forecast other children, run generate_quantities with their visits and use_likelihood = 0.
functions {
  #include functions/forecast_visits.stanfunctions
  #include functions/forecast_curves.stanfunctions
  #include functions/forecast_deviations.stanfunctions
  #include functions/forecast_batches.stanfunctions
}
data {
  // Visits and targets are listed child by child.
  int<lower=1> N_children;
  int<lower=0> N_visits;
  int<lower=0> N_targets;
  array[N_children] int<lower=0> n_visits;
  array[N_children] int<lower=0> n_targets;
  vector<lower=0>[N_visits] age; // years
  matrix<lower=0>[N_visits, 2] measured; // height in cm and weight in kg; 0 where missing
  vector<lower=0>[N_targets] target_age; // years
  int<lower=0> P;
  matrix[N_children, P] covariates; // centred, so that zeros are the average child
  
  // Knots, in years. Those of the mean curves include three on either side of the range.
  int<lower=4> J;
  int<lower=2> K;
  int<lower=2> R;
  ordered[J + 4] curve_knots;
  ordered[K] child_knots;
  ordered[R] trend_knots;
  
  // Build is log weight minus this multiple of log height: 2 for BMI.
  real<lower=0> height_power;
  
  // Priors, for height then weight; see smooth_lpdf (five numbers) and walk_lpdf (three).
  array[2] vector[5] curve_prior;
  array[2] vector[3] effect_prior;
  array[3] vector[2] start_prior; // mean and SD
  array[2, 2] vector[3] pull_prior;
  array[2] vector[2] momentum_prior; // mean and SD
  array[2] vector[3] log_shock_sd_prior;
  vector[3] shock_link_prior;
  array[2] vector[3] log_noise_sd_prior;
  vector[3] skew_prior;
  
  int<lower=0, upper=1> use_likelihood;
  int<lower=0, upper=use_likelihood> save_log_lik;
  int<lower=0, upper=1> save_distribution;
  int<lower=0, upper=1> save_forecast;
  int<lower=0, upper=1> plug_in; // forecasts have no noise, and are means if there is a history
}
transformed data {
  if (sum(n_visits) != N_visits || sum(n_targets) != N_targets) {
    reject("n_visits and n_targets must add up to N_visits and N_targets.");
  }
  // The rows are the visits, then the targets.
  int N = N_visits + N_targets;
  vector[N] row_age = append_row(age, target_age);
  matrix[N, 2] observed = append_row(measured, rep_matrix(0, N_targets, 2));
  matrix[N, 2] logs = log_or_zero(observed);
  array[N] int row_child = append_array(run_members(n_visits), run_members(n_targets));
  matrix[N, J * (1 + P)] design = curve_design(cubic_basis(row_age, curve_knots),
                                               covariates[row_child]);
  matrix[N, R] row_trend = linear_basis(row_age, trend_knots);
  matrix[K - 1, R] step_trend = linear_basis((child_knots[2 : ] + child_knots[ : K - 1]) / 2,
                                             trend_knots);
  
  // Each cell's place among the child knots.
  array[2 * N] int knot;
  vector[2 * N] share;
  vector[N] is_weighed;
  for (n in 1 : N) {
    if (row_age[n] < child_knots[1] || row_age[n] > child_knots[K]) {
      reject("Age ", row_age[n], " in row ", n, " of the visits and targets is beyond the knots.");
    }
    int k = knot_interval(row_age[n], child_knots);
    knot[n] = 2 * k - 1;
    knot[N + n] = 2 * k;
    share[n] = (row_age[n] - child_knots[k]) / (child_knots[k + 1] - child_knots[k]);
    share[N + n] = share[n];
    is_weighed[n] = observed[n, 2] > 0;
  }
  
  // Each child's measured cells.
  array[N_children + 1] int visit_start = run_starts(n_visits);
  array[N_children + 1] int target_start = run_starts(n_targets);
  array[N_children] int n_cells;
  for (c in 1 : N_children) {
    n_cells[c] = size(measured_cells(observed, visit_start[c], visit_start[c + 1] - 1));
  }
  array[sum(n_cells)] int cells = measured_cells(observed, 1, N_visits);
  array[N_children + 1] int cell_start = run_starts(n_cells);
  
  // The height that each weight is set against. A child who was never measured counts as average.
  array[N] int height_row = nearest_heights(observed, row_age, visit_start);
  vector[N] row_power;
  for (n in 1 : N) {
    row_power[n] = height_power * (observed[height_row[n], 1] > 0);
  }
  
  // The layout that batched_normal_densities works on.
  int most = use_likelihood * max(n_cells);
  vector[2 * N] place = append_row(1 + row_age, -1 - row_age);
  array[N_children] int ranking = rank_children(cells, cell_start, place);
  array[most, N_children] int child_table = cell_table(cells, cell_start, ranking, most);
  array[most] int children = filled(child_table);
  array[N_children] int schedule = number_schedules(child_table, place, N_children);
  array[most, max(schedule)] int schedule_table;
  int entries = 0;
  for (i in 1 : most) {
    schedule_table[i, schedule] = child_table[i];
    entries += i * schedule[children[i]];
  }
  vector[4 * entries] map_weights;
  array[4 * entries] int map_columns;
  (map_weights, map_columns) = covariance_map(schedule_table, knot, share, 2 * K, entries);
  array[entries + 1] int map_starts = run_starts(rep_array(4, entries));
}
parameters {
  // J spline coefficients of typical log height or log weight, then J for each covariate.
  matrix[J * (1 + P), 2] curve;
  vector[3] start; // at the first knot: two log SDs, and atanh of the correlation
  vector[2] momentum; // atanh of the share of a step that carries on into the next
  // The rest are functions of age, given at the trend knots.
  array[2, 2] vector[R] pull; // [i, j]: of the deviation in j on the next step in i
  matrix[R, 2] log_shock_sd;
  vector[R] shock_link; // atanh of the shocks' correlation
  matrix[R, 2] log_noise_sd;
  vector[R] skew;
}
transformed parameters {
  real log_likelihood = 0; // of the measurements in cm and kg
  vector[save_log_lik * N_children] child_share;
  if (most > 0) {
    vector[2 * N] deviation = rep_vector(0, 2 * N);
    vector[N] row_skew = row_trend * skew;
    deviation[1 : N] = logs[ : , 1] - design * curve[ : , 1];
    vector[N] for_height = row_power .* deviation[height_row];
    vector[N] skewed_build = logs[ : , 2] - design * curve[ : , 2] - for_height;
    vector[N] build = unskewed(skewed_build, row_skew);
    deviation[N + 1 : 2 * N] = for_height + build;
    vector[2 * N] noise = to_vector(row_trend * exp(2 * log_noise_sd));
    vector[N] log_jacobian = -is_weighed .* log_skewed_slope(build, row_skew)
                             - (logs[ : , 1] + logs[ : , 2]);
    
    matrix[2 * K, 2 * K] at_knots = knot_covariance(start, pull, momentum, log_shock_sd,
                                                    shock_link, step_trend);
    // Adding to a fresh vector lets stanc keep what follows in its fast storage.
    vector[4 * K * K] flat = rep_vector(0, 4 * K * K);
    flat += to_vector(at_knots);
    vector[entries] covariances = csr_matrix_times_vector(entries, 4 * K * K, map_weights,
                                    map_columns, map_starts, flat);
    vector[N_children] density = batched_normal_densities(deviation, noise, covariances,
                                   child_table, schedule_table, schedule, children);
    log_likelihood = sum(density) + sum(log_jacobian);
    for (r in 1 : save_log_lik * N_children) {
      int c = ranking[r];
      // A slice, since reading an element would cost the fast storage.
      child_share[c] = sum(density[r : r])
                       + sum(log_jacobian[visit_start[c] : visit_start[c + 1] - 1]);
    }
  }
}
model {
  for (i in 1 : 2) {
    curve[1 : J, i] ~ smooth(curve_prior[i]);
    for (p in 1 : P) {
      curve[p * J + 1 : (p + 1) * J, i] ~ walk(effect_prior[i]);
    }
    for (j in 1 : 2) {
      pull[i, j] ~ walk(pull_prior[i, j]);
    }
    log_shock_sd[ : , i] ~ walk(log_shock_sd_prior[i]);
    log_noise_sd[ : , i] ~ walk(log_noise_sd_prior[i]);
  }
  start ~ normal(start_prior[ : , 1], start_prior[ : , 2]);
  momentum ~ normal(momentum_prior[ : , 1], momentum_prior[ : , 2]);
  shock_link ~ walk(shock_link_prior);
  skew ~ walk(skew_prior);
  target += log_likelihood;
}
generated quantities {
  vector[save_log_lik * N_children] log_lik = child_share; // of each child
  matrix[save_distribution * N_targets, 7] distribution; // see distribution_row
  matrix[save_forecast * N_targets, 2] forecast; // cm and kg, drawn jointly within a child
  if (save_distribution || save_forecast) {
    matrix[2 * K, 2 * K] at_knots = knot_covariance(start, pull, momentum, log_shock_sd,
                                                    shock_link, step_trend);
    matrix[N, 2] centre = design * curve;
    vector[N] row_skew = row_trend * skew;
    vector[2 * N] deviation = to_vector(logs - centre);
    vector[N] for_height = row_power .* deviation[height_row];
    deviation[N + 1 : ] = for_height + unskewed(deviation[N + 1 : ] - for_height, row_skew);
    matrix[2, 2] to_build = [[1, 0], [-height_power, 1]];
    vector[2 * N] noise = to_vector(row_trend * exp(2 * log_noise_sd));
    if (plug_in) {
      // Not quite zero, so that two targets at one age still have a factorisation.
      noise[N_visits + 1 : N] *= 1e-8;
      noise[N + N_visits + 1 : 2 * N] *= 1e-8;
    }
    for (c in 1 : N_children) {
      int m = n_cells[c];
      int T = n_targets[c];
      if (T == 0) {
        continue;
      }
      array[m + 2 * T] int own;
      own[1 : m] = cells[cell_start[c] : cell_start[c + 1] - 1];
      for (t in 1 : T) {
        own[m + 2 * t - 1] = N_visits + target_start[c] + t - 1;
        own[m + 2 * t] = N + own[m + 2 * t - 1];
      }
      matrix[m + 2 * T, m + 2 * T] joint = add_diag(cell_covariance(own, at_knots, knot, share),
                                                    noise[own]);
      vector[m] known = deviation[own[1 : m]];
      vector[2 * T] u;
      matrix[2 * T, 2 * T] factor;
      (u, factor) = conditional_normal(joint, known);
      for (t in 1 : save_distribution * T) {
        int n = own[m + 2 * t - 1];
        vector[2] means = [centre[n, 1], 0]' + to_build * u[2 * t - 1 : 2 * t];
        matrix[2, 2] covariance = tcrossprod(to_build * factor[2 * t - 1 : 2 * t]);
        real typical = to_build[2] * centre[n]';
        distribution[n - N_visits] = distribution_row(means, covariance, typical, row_skew[n]);
      }
      if (save_forecast && !(plug_in && m > 0)) {
        u = multi_normal_cholesky_rng(u, factor);
      }
      for (t in 1 : save_forecast * T) {
        int n = own[m + 2 * t - 1];
        forecast[n - N_visits, 1] = exp(centre[n, 1] + u[2 * t - 1]);
        real build = skewed(to_build[2] * u[2 * t - 1 : 2 * t], row_skew[n]);
        forecast[n - N_visits, 2] = exp(centre[n, 2] + height_power * u[2 * t - 1] + build);
      }
    }
  }
}
