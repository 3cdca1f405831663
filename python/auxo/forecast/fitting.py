"""auxo forecast fit: table, Stan data, draws, summaries."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from auxo.arguments import as_list, check_seed
from auxo.cmdstan.build import build
from auxo.cmdstan.run import Model
from auxo.errors import InputError
from auxo.forecast.banded import DEFAULT_BANDS, BandedPriors, design_banded, parse_bands
from auxo.forecast.continuous import MAX_VISITS, ContinuousPriors, design_continuous
from auxo.forecast.covariates import is_factor
from auxo.forecast.design import Design, Designer
from auxo.forecast.growth import population_tables
from auxo.forecast.measurements import Measures
from auxo.forecast.posterior import sample_posterior, score_children
from auxo.forecast.result import ForecastFit, ForecastStrata
from auxo.output.entry import writes_result
from auxo.progress import stage
from auxo.result import Result, fit_strata
from auxo.sampling.posterior import Budget
from auxo.tables.read import TableLike
from auxo.visits import Selection

FEWEST_MAX_VISITS = 1000
ADVICE = "Look for wrong values with `auxo inspect`, or fit fewer ages or covariates."


@writes_result("forecast fit")
def fit(
    table: TableLike,
    *,
    height: str = "height",
    weight: str = "weight",
    model: str = "continuous",
    bands: str | None = None,
    covariate: str | Sequence[str] = (),
    factor: str | Sequence[str] = (),
    height_unit: str = "cm",
    weight_unit: str = "kg",
    keep_suspect: bool = False,
    max_visits: int | None = None,
    priors: BandedPriors | ContinuousPriors | None = None,
    prior_only: bool = False,
    seed: int = 1,
    **selection: Any,
) -> Result:
    """Fit height and weight. Arguments are named like the flags; `selection` takes id, age, by and so on.

    `priors` replaces the model's default priors, and `prior_only` samples from them alone.
    """
    check_seed(seed)
    measures = Measures(height, weight, height_unit, weight_unit, keep_suspect)
    chosen = Selection(keep_suspect=keep_suspect, **selection)
    factors = as_list(factor)
    names = as_list([*as_list(covariate), *factors])
    designer: Designer
    if model == "banded" and not isinstance(priors, ContinuousPriors):
        if names or max_visits is not None:
            raise InputError(
                "--covariate, --factor and --max-visits need --model continuous. --by suits both."
            )
        designer = partial(
            design_banded, measures=measures, bands=parse_bands(bands or DEFAULT_BANDS), priors=priors
        )
    elif model == "continuous" and not isinstance(priors, BandedPriors):
        if bands is not None:
            raise InputError("--bands needs --model banded.")
        if max_visits is not None and max_visits < FEWEST_MAX_VISITS:
            raise InputError(f"--max-visits must be at least {FEWEST_MAX_VISITS:,}.")
        designer = partial(
            design_continuous,
            measures=measures,
            covariate_names=names,
            priors=priors,
            max_visits=max_visits or MAX_VISITS,
            seed=seed,
        )
    else:
        raise InputError(f"--model is {model!r}; choose continuous or banded, with priors of its own kind.")
    if taken := {*chosen.id_columns, chosen.age, height, weight} & set(names):
        raise InputError(f"Column {min(taken)!r} is in the model already, so it cannot be a covariate.")

    with stage("Reading the table"):
        read = chosen.read(table, [height, weight, *names])
        labels = [name for name in names if name in factors or is_factor(read, name)]
        visits = measures.load(read, chosen, [name for name in names if name not in labels], labels)
        del read
    design_of = cache(designer)
    result = fit_strata(
        visits,
        lambda stratum: _fit_design(design_of(stratum), model, measures, prior_only, seed),
        check=design_of,
        combine=ForecastStrata,
    )
    return result


def _fit_design(design: Design, name: str, measures: Measures, prior_only: bool, seed: int) -> ForecastFit:
    (program,) = build(f"forecast_{name}")
    data = design.children.stan_data() | design.settings | {"use_likelihood": int(not prior_only)}
    rng = np.random.default_rng(seed)
    with Model(program, data, seed) as model:
        posterior, files = sample_posterior(model, design, Budget(), rng, prior_only)
    result = ForecastFit(
        info={
            "model": name,
            "program": program.name,
            "seed": seed,
            "measures": vars(measures),
            "children_fitted": len(design.children),
            "sampler": posterior.sampler,
            "parameters": list(design.start),
            "settings": design.settings,
            **design.info,
        },
        tables={"summary": posterior.summary},
        people={"history": design.history.reset_index(drop=True)},
        draws={name: posterior.draws[name] for name in design.start},
        sample_stats=posterior.sample_stats,
        problems=[f"{problem} {ADVICE}" for problem in posterior.problems],
        notes=list(design.notes),
        files=files,
    )
    if not prior_only:
        with stage("Summarising the fit"):
            result.tables["metrics"] = score_children(result.engine, design.children, rng)
            result.tables |= population_tables(result.engine, design)
    return result.record_visits(design.visits)
