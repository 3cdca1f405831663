"""Posterior sampling that goes on until the draws are sound."""
