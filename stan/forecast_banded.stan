// What will these children measure next year? The model of Kauppala, Susi and Kulathinal
// (doi:10.1002/sim.70421).
//
// Within each age band, log height and log weight are straight lines in age. A child's two levels
// and two slopes are jointly normal, and are integrated out. Bands share no parameters.
// The likelihood takes a child's complete visits in a band, if they cover two ages or more.
// Children with nearly the same ages are pooled, which rounds their covariance and nothing else.
//
// A forecast uses every measurement of the child in the target's band. Failing that, a younger
// band hands over its levels. Failing that too, the child is a draw from the population.
// To forecast other children, run generate_quantities with their visits and use_likelihood = 0.
functions {
  #include functions/forecast_visits.stanfunctions
  #include functions/forecast_lines.stanfunctions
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
  
  int<lower=1> B;
  ordered[B] band_start; // years; a band lasts until the next one starts
  real<lower=0.001> pool_width; // in years of mean age, and in the log of the ages' spread
  
  array[B] vector[4] mean_prior_centre;
  vector<lower=0>[4] mean_prior_sd;
  vector<lower=0>[4] spread_prior_scale; // half-Cauchy
  real<lower=0> correlation_prior_shape; // LKJ
  real<lower=0> noise_prior_shape; // inverse gamma
  vector<lower=0>[2] noise_prior_scale;
  
  int<lower=0, upper=1> use_likelihood;
  int<lower=0, upper=use_likelihood> save_log_lik;
  int<lower=0, upper=use_likelihood> check_pooling;
  int<lower=0, upper=1> save_distribution;
  int<lower=0, upper=1> save_forecast;
  int<lower=0, upper=1> plug_in; // forecasts have no noise, and are means if there is a history
}
transformed data {
  if (sum(n_visits) != N_visits || sum(n_targets) != N_targets) {
    reject("n_visits and n_targets must add up to N_visits and N_targets.");
  }
  
  array[N_children + 1] int visit_start = run_starts(n_visits);
  array[N_children + 1] int target_start = run_starts(n_targets);
  matrix[N_visits, 2] logs = log_or_zero(measured);
  array[N_visits] int band;
  for (n in 1 : N_visits) {
    band[n] = measured[n, 1] + measured[n, 2] > 0 ? band_of(age[n], band_start) : 0;
  }
  array[N_targets] int target_band;
  for (t in 1 : N_targets) {
    target_band[t] = band_of(target_age[t], band_start);
  }
  
  // A series is one child in one band. Series and pools are listed band by band.
  int room = use_likelihood * min(B * N_children, N_visits %/% 2);
  matrix[room, 28] series;
  array[room] int series_child;
  array[room] int series_pool;
  array[B + 1] int series_start = rep_array(1, B + 1);
  array[B + 1] int pool_start = rep_array(1, B + 1);
  for (b in 1 : use_likelihood * B) {
    vector[room] key;
    int first = series_start[b];
    int last = first - 1;
    for (c in 1 : N_children) {
      array[n_visits[c]] int own;
      int count = 0;
      for (n in visit_start[c] : visit_start[c + 1] - 1) {
        if (band[n] == b && measured[n, 1] > 0 && measured[n, 2] > 0) {
          count += 1;
          own[count] = n;
        }
      }
      vector[count] time = age[own[1 : count]] - band_start[b];
      if (count > 1 && max(time) > min(time)) {
        last += 1;
        matrix[count, 2] own_logs = logs[own[1 : count]];
        series[last] = line_statistics(time, own_logs);
        series_child[last] = c;
        key[last] = pool_key(time, pool_width);
      }
    }
    series_pool[first : last] = number_keys(key[first : last]);
    series_start[b + 1] = last + 1;
    pool_start[b + 1] = pool_start[b] + max(append_array({0}, series_pool[first : last]));
  }
  matrix[pool_start[B + 1] - 1, 28] pools = rep_matrix(0, pool_start[B + 1] - 1, 28);
  for (b in 1 : B) {
    for (s in series_start[b] : series_start[b + 1] - 1) {
      pools[pool_start[b] + series_pool[s] - 1] += series[s];
    }
  }
}
parameters {
  array[B] vector[4] mean_effects; // log height and log weight at the band's start; their slopes
  array[B] vector<lower=0>[4] spread; // SDs of the children's effects
  array[B] corr_matrix[4] correlation;
  array[B] vector<lower=0>[2] noise; // residual variances of log height and log weight
}
transformed parameters {
  real log_prior = 0;
  real log_likelihood = 0; // of the measurements in cm and kg, pooled
  for (b in 1 : B) {
    log_prior += normal_lpdf(mean_effects[b] | mean_prior_centre[b], mean_prior_sd)
                 + cauchy_lpdf(spread[b] | 0, spread_prior_scale)
                 + lkj_corr_lpdf(correlation[b] | correlation_prior_shape)
                 + inv_gamma_lpdf(noise[b] | noise_prior_shape, noise_prior_scale);
    int first = pool_start[b];
    int last = pool_start[b + 1] - 1;
    if (first <= last) {
      matrix[4, 4] between = quad_form_diag(correlation[b], spread[b]);
      log_likelihood += sum(
                            line_log_likelihoods(pools[first : last], mean_effects[b], between,
                              noise[b]));
    }
  }
}
model {
  target += log_prior + log_likelihood;
}
generated quantities {
  real log_density = log_prior + log_likelihood;
  int N_pools = rows(pools);
  vector[save_log_lik * N_children] log_lik; // of each child, unpooled
  vector[check_pooling] pooling_error; // the pooled minus the unpooled log likelihood
  matrix[save_distribution * N_targets, 7] distribution; // see distribution_row
  matrix[save_forecast * N_targets, 2] forecast; // cm and kg, drawn jointly within a child's band
  {
    array[B] matrix[4, 4] between;
    array[B] matrix[4, 4] precision;
    for (b in 1 : B) {
      between[b] = quad_form_diag(correlation[b], spread[b]);
      precision[b] = inverse(between[b]);
    }
    
    if (save_log_lik || check_pooling) {
      vector[N_children] unpooled = zeros_vector(N_children);
      for (b in 1 : B) {
        int first = series_start[b];
        while (first < series_start[b + 1]) {
          int last = min(first + 999, series_start[b + 1] - 1); // blocks that stay in the cache
          unpooled[series_child[first : last]] += line_log_likelihoods(series[first : last],
                                                    mean_effects[b], between[b], noise[b]);
          first = last + 1;
        }
      }
      log_lik = head(unpooled, rows(log_lik));
      pooling_error = rep_vector(log_likelihood - sum(unpooled), check_pooling);
    }
    
    for (c in 1 : (save_distribution || save_forecast) * N_children) {
      if (n_targets[c] == 0) {
        continue;
      }
      int first = visit_start[c];
      int last = visit_start[c + 1] - 1;
      array[n_targets[c]] int wanted = target_band[target_start[c] : target_start[c + 1] - 1];
      // Nothing before the last band with visits bears on a target.
      int first_band = 1;
      for (n in first : last) {
        if (band[n] > first_band && band[n] <= min(wanted)) {
          first_band = band[n];
        }
      }
      vector[4] effects;
      matrix[4, 4] covariance;
      int has_history = 0;
      for (b in first_band : max(wanted)) {
        int in_band = 0;
        for (n in first : last) {
          in_band += band[n] == b;
        }
        if (in_band) {
          (effects, covariance) = given_visits(mean_effects[b], precision[b], noise[b], first,
                                               last, b, band, band_start[b], age, measured, logs);
          has_history = 1;
        } else if (has_history) {
          (effects, covariance) = hand_over(effects, covariance, band_start[b] - band_start[b - 1],
                                            mean_effects[b], between[b]);
        } else {
          effects = mean_effects[b];
          covariance = between[b];
        }
        
        vector[4] drawn = effects;
        int is_drawn = plug_in && has_history;
        for (t in target_start[c] : target_start[c + 1] - 1) {
          if (target_band[t] != b) {
            continue;
          }
          matrix[2, 4] line = line_at(target_age[t] - band_start[b]);
          if (save_distribution) {
            vector[2] centre = line * effects;
            matrix[2, 2] total = add_diag(quad_form(covariance, line'), noise[b]);
            distribution[t] = distribution_row(centre, total, 0, 0);
          }
          if (save_forecast) {
            if (!is_drawn) {
              drawn = multi_normal_cholesky_rng(effects, cholesky_decompose(covariance));
              is_drawn = 1;
            }
            vector[2] expected = line * drawn;
            for (k in 1 : 2) {
              forecast[t, k] = exp(
                                   plug_in ? expected[k]
                                   : normal_rng(expected[k], sqrt(noise[b, k])));
            }
          }
        }
      }
    }
  }
}
