"""The default: the broken line where the smooth model bears it out, and otherwise the smooth model."""

import numpy as np
import pandas as pd

from auxo.cmdstan.build import build
from auxo.cmdstan.draws import Point
from auxo.divergence.estimate import estimate
from auxo.divergence.options import SMOOTH
from auxo.divergence.pattern import APART, PARTING, Curves
from auxo.divergence.people import population_means
from auxo.divergence.problem import Problem
from auxo.divergence.result import Divergence
from auxo.divergence.smooth.estimate import SmoothEstimate, pilot_smooth
from auxo.divergence.smooth.model import SmoothModel
from auxo.divergence.smooth.summaries import summarise_smooth
from auxo.divergence.summaries import add_sensitivity, summarise_fit
from auxo.divergence.verdict import checked, find_misses

# A line's mode is not its mean, so only one that misses this much wider band goes unsampled.
WIDTH_AT_MODE = 1.3


class NotBorneOut(Exception):
    def __init__(self, reason: str, misses: pd.DataFrame | None = None) -> None:
        self.reason, self.misses = reason, misses


def fit_default(model: SmoothModel, line: Problem) -> Divergence:
    smooth = pilot_smooth(model).sampled()
    if smooth.posterior.problems:
        return summarise_smooth(smooth)
    try:
        return _line_borne_out(line, smooth)
    except NotBorneOut as why:
        result = summarise_smooth(smooth)
        result.info["why_smooth"] = why.reason
        if why.misses is not None:
            result.tables["misses"] = why.misses
        return result


def _line_borne_out(line: Problem, smooth: SmoothEstimate) -> Divergence:
    curves = smooth.curves

    def at_mode(problem: Problem, point: Point) -> None:
        if problem.options.group and not problem.has_corner:
            raise NotBorneOut("no claim")
        means = population_means(problem, point, curves.ages)
        if len(misses := find_misses(curves.ages, means, smooth, WIDTH_AT_MODE)):
            raise NotBorneOut("missed", misses)

    if line.options.group and not _may_part_from_common_start(curves):
        raise NotBorneOut("not parting")
    build(line.program, "people")  # side by side
    fitted = estimate(line, at_mode=at_mode)
    result = checked(add_sensitivity(summarise_fit(fitted), fitted), smooth)
    if len(result.tables["misses"]):
        raise NotBorneOut("missed", result.tables["misses"])
    if not result.sound:
        raise NotBorneOut("failed")
    if line.options.group and np.all(result.divergence["model"] == SMOOTH):
        raise NotBorneOut("no claim")
    return result


def _may_part_from_common_start(curves: Curves) -> bool:
    patterns = curves.pattern_table()
    parting = patterns["pattern"].eq(PARTING)
    apart = patterns["pattern"].eq(APART)
    may_part = apart & patterns["borderline_with"].eq(PARTING)
    return bool((parting | may_part).any() and not (apart & ~may_part).any())
