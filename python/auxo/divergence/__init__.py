"""When and how do groups diverge? A piecewise model with a change point per person (Buscot et al. 2017)."""

from auxo.divergence.analysis import diverge
from auxo.divergence.comparison import compare
from auxo.divergence.result import Comparison, Divergence
from auxo.divergence.simulate import simulate_cohort

__all__ = ["Comparison", "Divergence", "compare", "diverge", "simulate_cohort"]
