"""Forecasts of height and weight, for each child and for a population."""

from auxo.forecast.banded import BandedPriors
from auxo.forecast.checking import check
from auxo.forecast.continuous import ContinuousPriors
from auxo.forecast.fitting import fit
from auxo.forecast.prediction import predict
from auxo.forecast.simulate import simulate_register

__all__ = ["BandedPriors", "ContinuousPriors", "check", "fit", "predict", "simulate_register"]
