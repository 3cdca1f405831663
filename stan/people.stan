// What does a fitted divergence model say about each person, in the fit or new?
//
// Run once with fixed_param. It takes the draws of any divergence program as data and writes only
// summaries, so no array of rows or people by draws ever reaches the disk.
functions {
  #include functions/visits.stanfunctions
  #include functions/effects.stanfunctions
  #include functions/curves.stanfunctions
  #include functions/likelihood.stanfunctions
  #include functions/rule.stanfunctions
  #include functions/covariates.stanfunctions
  #include functions/autocorrelation.stanfunctions
  #include functions/people.stanfunctions
}
data {
  // As in covariate.stan, of which the other programs but autocorrelated.stan are special cases.
  int<lower=1> N;
  int<lower=N> R;
  int<lower=1> G;
  array[R] int<lower=1, upper=N> person;
  vector[R] age;
  vector[R] outcome;
  real centre;
  int<lower=0, upper=6> correlations;
  int<lower=0> D;
  matrix[N, D] design;
  array[D] int<lower=1, upper=4> acts_on;
  matrix[G, D] group_design;
  int<lower=1> B;
  array[R] int<lower=1, upper=B> band;
  int<lower=0> V;
  matrix[R, V] covariate;
  int<lower=1> E;
  array[R] int<lower=1, upper=E> effect_group;
  int<lower=0, upper=V> W;
  matrix<lower=0, upper=1>[R, W] missing;
  int<lower=1> M;
  matrix[R, M] covariate_design;
  int<lower=0, upper=1> autocorrelated;
  int<lower=1> grid_size;
  int<lower=0> nodes;
  int<lower=0> P;
  int<lower=9> K; // parameters
  array[P] vector[K] pilot;
  
  // Cross-validation.
  int<lower=0> S;
  array[S] vector[K] draw;
  int<lower=0, upper=N> T; // how many people's log likelihoods to write whole, for Pareto smoothing
  
  // People's own effects: several draws of them under each of a few draws of the parameters.
  int<lower=1> U;
  array[U] vector[K] effect_draw;
  int<lower=1> repeats;
  vector[K] mean_draw; // the posterior mean
  vector[2] window; // two ages, between which each person's average slope is wanted
  int<lower=1> C; // cells in which residuals are summed
  array[R] int<lower=1, upper=C> cell;
  
  // The groups.
  int<lower=0> A;
  vector[A] curve_age;
  int<lower=0> simulated_people; // per group
}
transformed data {
  array[R] int order = visit_order(person, age);
  array[N + 1] int start = first_visits(person, N);
  array[R] int owner = person[order];
  vector[R] time = age[order] - centre;
  vector[autocorrelated * R] gap;
  if (autocorrelated) {
    gap = visit_gaps(start, time);
  }
  int rest = K - 8 - D - correlations; // the parameters from sigma on
  int layers = 2 + autocorrelated; // of draw_visits
  int sum_count = autocorrelated ? 11 : 7;
  array[nodes] vector[N] node;
  matrix[N, nodes] log_weight;
  {
    array[P, sum_count] vector[R] sums;
    for (p in 1 : P) {
      array[layers] vector[R] visit = draw_visits(order, outcome, band, covariate, effect_group,
                                                  missing, covariate_design, gap,
                                                  tail(pilot[p], rest), B, E);
      sums[p] = visit_sums(start, time, visit);
    }
    (node, log_weight) = pilot_rule(nodes, grid_size, pilot, sums, start, time, design, acts_on,
                                    correlations, centre);
  }
  // With one residual SD and no covariates, the same sums serve every draw.
  vector[R] y = outcome[order];
  array[7] vector[R] plain_sums = visit_sums(start, time, y, 1.0);
  array[nodes, 4] vector[N] plain_hinge = hinge_sums(node, plain_sums, start, time);
  array[U] real grid_shift = uniform_rng(zeros_vector(U), 1);
}
generated quantities {
  vector[(S > 0) * N] log_predictive; // given everyone
  vector[(S > 0) * N] elpd_loo; // given everyone else, by plain importance sampling
  array[T] int least_stable; // the people whose log likelihood varies most
  matrix[S, T] least_stable_log_lik;
  if (S > 0) {
    matrix[S, N] log_lik;
    vector[N] instability;
    for (s in 1 : S) {
      matrix[N, 4] mean_effect = draw_means(draw[s], design, acts_on, centre);
      matrix[4, 4] spread = draw_spread(draw[s], D, correlations);
      if (rest == 1) {
        log_lik[s] = person_log_lik(node, log_weight, plain_hinge, grid_size, plain_sums, start,
                                    time, mean_effect, spread, draw[s, K])';
      } else {
        array[layers] vector[R] visit = draw_visits(order, outcome, band, covariate, effect_group,
                                                    missing, covariate_design, gap,
                                                    tail(draw[s], rest), B, E);
        array[sum_count] vector[R] sums = visit_sums(start, time, visit);
        log_lik[s] = person_log_lik(node, log_weight, grid_size, sums, start, time, mean_effect,
                                    spread)';
      }
    }
    for (i in 1 : N) {
      log_predictive[i] = log_sum_exp(log_lik[ : , i]) - log(S);
      elpd_loo[i] = log(S) - log_sum_exp(-log_lik[ : , i]);
      instability[i] = log_predictive[i] - elpd_loo[i];
    }
    least_stable = sort_indices_desc(instability)[1 : T];
    least_stable_log_lik = log_lik[ : , least_stable];
  }
  
  // Intercept, slope, slope change, change point, slope after it, and average slope in the window.
  matrix[N, 6] effect_mean;
  array[N, 6, 2] real effect_interval; // 95%
  vector[R] residual; // standardised, at one draw, in the order of the rows
  matrix[U * repeats, C] cell_residual = rep_matrix(0, U * repeats, C);
  real mean_conditional_deviance = 0; // given the people's effects
  real conditional_deviance_at_mean;
  {
    array[6] matrix[N, U * repeats] drawn;
    array[R] int sorted_cell = cell[order];
    array[2] vector[N] window_time = {rep_vector(window[1] - centre, N),
                                      rep_vector(window[2] - centre, N)};
    for (u in 1 : U) {
      matrix[N, 4] mean_effect = draw_means(effect_draw[u], design, acts_on, centre);
      matrix[4, 4] spread = draw_spread(effect_draw[u], D, correlations);
      array[layers] vector[R] visit = draw_visits(order, outcome, band, covariate, effect_group,
                                                  missing, covariate_design, gap,
                                                  tail(effect_draw[u], rest), B, E);
      array[sum_count] vector[R] sums = visit_sums(start, time, visit);
      array[repeats] vector[N] corner = change_point_rng(repeats, grid_size, grid_shift[u], sums,
                                                         start, time, mean_effect, spread);
      mean_conditional_deviance += deviance_constant(visit) / U;
      for (k in 1 : repeats) {
        int s = (u - 1) * repeats + k;
        matrix[N, 4] effect = effects_rng(corner[k], sums, start, time, mean_effect, spread);
        vector[R] noise = standard_residuals(visit, effect, owner, time);
        for (r in 1 : R) {
          cell_residual[s, sorted_cell[r]] += noise[r];
        }
        mean_conditional_deviance += dot_self(noise) / (U * repeats);
        if (s == 1) {
          residual[order] = noise;
        }
        for (j in 1 : 4) {
          drawn[j,  : , s] = effect[ : , j] + (j == 4) * centre;
        }
        drawn[5,  : , s] = effect[ : , 2] + effect[ : , 3];
        drawn[6,  : , s] = (broken_line(effect, window_time[2])
                            - broken_line(effect, window_time[1]))
                           / (window[2] - window[1]);
      }
    }
    for (j in 1 : 6) {
      for (i in 1 : N) {
        row_vector[U * repeats] own = drawn[j, i];
        effect_mean[i, j] = mean(own);
        effect_interval[i, j] = quantile(own, {0.025, 0.975});
      }
    }
    array[layers] vector[R] visit = draw_visits(order, outcome, band, covariate, effect_group,
                                                missing, covariate_design, gap,
                                                tail(mean_draw, rest), B, E);
    matrix[N, 4] effect = effect_mean[ : , 1 : 4];
    effect[ : , 4] -= centre;
    conditional_deviance_at_mean = deviance_constant(visit)
                                   + dot_self(standard_residuals(visit, effect, owner, time));
  }
  
  array[G] vector[A] mean_curve = rep_array(zeros_vector(A), G);
  array[simulated_people, 2] matrix[G, 3] simulated_vertex;
  for (u in 1 : (A > 0) * U) {
    matrix[G, 4] group_effect = draw_means(effect_draw[u], group_design, acts_on, centre);
    matrix[4, 4] spread = draw_spread(effect_draw[u], D, correlations);
    for (g in 1 : G) {
      mean_curve[g] += population_curve(group_effect[g], spread, curve_age - centre) / U;
    }
    for (i in 1 : simulated_people) {
      if (1 + i % U == u) {
        matrix[G, 4] score = to_matrix(normal_rng(zeros_vector(4 * G), 1), G, 4);
        matrix[G, 4] effect = group_effect + score * spread';
        simulated_vertex[i] = curve_vertices(effect, min(curve_age), max(curve_age), centre);
      }
    }
  }
}
