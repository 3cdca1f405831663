"""What every divergence fit records, whichever its model."""

import hashlib
import json
from dataclasses import asdict
from typing import Protocol

import numpy as np
import pandas as pd

from auxo.cmdstan.draws import Draws
from auxo.divergence.coding import Coding
from auxo.divergence.criteria import CrossValidation
from auxo.divergence.description import residual_tables, visits_by_group
from auxo.divergence.inputs import StanData
from auxo.divergence.observed import observed_tables
from auxo.divergence.options import Options
from auxo.divergence.pattern import AGE_COLUMNS, DIVERGENCE_COLUMNS, UNDECIDED, Curves
from auxo.divergence.priors import Priors, prior_table
from auxo.divergence.result import Divergence
from auxo.sampling.posterior import Posterior
from auxo.visits import Visits


class Posed(Protocol):
    """A model of some rows."""

    @property
    def visits(self) -> Visits: ...
    @property
    def options(self) -> Options: ...
    @property
    def coding(self) -> Coding: ...
    @property
    def rows(self) -> StanData: ...
    @property
    def priors(self) -> Priors: ...
    def named(self, draws: Draws) -> Draws: ...


def record_fit(
    model: Posed, posterior: Posterior, curves: Curves, patterns: pd.DataFrame, files: dict[str, str]
) -> Divergence:
    options, groups = model.options, model.coding.groups
    info = {
        "model": curves.model,
        "seed": options.seed,
        "options": json.loads(json.dumps(asdict(options), default=np.ndarray.tolist)),
        "coding": asdict(model.coding),
        "priors": model.priors,
        "gap": curves.gap,
        "sampler": posterior.sampler,
        "rows_digest": _digest(model),
    }
    draws = model.named(posterior.draws)
    tables = {
        "summary": posterior.summary,
        "divergence": patterns[DIVERGENCE_COLUMNS],
        "pattern": patterns,
        "stretches": curves.stretch_table(),
        "visits": visits_by_group(model.rows, groups),
        "priors": prior_table(model.priors, list(draws)),
        "curves": curves.curve_table(),
        "difference": curves.difference_table(),
        **observed_tables(model.rows, groups, options.log_outcome),
    }
    problems, statistics = list(posterior.problems), posterior.sample_stats
    result = Divergence(info, tables, draws=draws, sample_stats=statistics, problems=problems, files=files)
    return result.record_visits(model.visits)


def without_claims(result: Divergence) -> Divergence:
    """The priors alone claim nothing about the groups."""
    blank = dict.fromkeys(["probability", *AGE_COLUMNS], np.nan)
    result.tables["divergence"] = result.divergence.assign(pattern=UNDECIDED, **blank)
    for name in ("pattern", "stretches", "gap"):
        result.tables[name] = result.tables[name].iloc[:0]
    return result


def record_people(result: Divergence, model: Posed, loo: CrossValidation, residuals: np.ndarray) -> None:
    ids = model.visits.id
    each = pd.DataFrame({"row": ids.index, "id": ids.array, "age": model.rows["age"], "residual": residuals})
    result.people |= {"fit": loo.people, "influential": loo.influential}
    result.people["residuals"] = each.sort_values("row", ignore_index=True)
    result.tables |= residual_tables(model.rows, model.coding.groups, residuals)


def log_jacobians(model: Posed) -> np.ndarray:
    """What puts each person's likelihood of a logged outcome on the scale of the outcome itself."""
    return -np.bincount(model.visits.person, model.rows["outcome"]) * model.options.log_outcome


def _digest(model: Posed) -> str:
    """Equal for two fits only if they predict the same outcomes of the same people at the same ages."""
    visits = model.visits
    numbers = np.column_stack([visits.person, visits.age, visits.columns[model.options.outcome]]) + 0.0
    return hashlib.sha256(numbers.tobytes() + "\0".join(visits.ids).encode()).hexdigest()
