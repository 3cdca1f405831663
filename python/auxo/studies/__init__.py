"""Simulation studies: are the intervals right, and can a design find a divergence?"""

from auxo.studies.calibrating import calibration
from auxo.studies.planning import power
from auxo.studies.sample_size import sample_size_bias

__all__ = ["calibration", "power", "sample_size_bias"]
