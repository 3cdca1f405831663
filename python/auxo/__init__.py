"""Bayesian growth trajectories."""
