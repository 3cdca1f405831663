"""The inputs of forecast_banded.stan: age bands, one visit a year, priors and starting values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations, pairwise

import numpy as np
import pandas as pd

from auxo.cmdstan.draws import Draws
from auxo.errors import InputError
from auxo.forecast.design import FEWEST_REVISITED, Design
from auxo.forecast.measurements import SIZES, Children, Measures
from auxo.output.disclosure import rounded_range
from auxo.visits import Visits

DEFAULT_BANDS = "2-5,6-11"
EFFECTS = ["log_height", "log_weight", "slope_log_height", "slope_log_weight"]
# Past this many visits, pooling's error grows as the square of the width times the root of their number.
FIRST_POOL_WIDTH, FEW_VISITS = 0.12, 100_000
MARGIN = 0.5  # years that a line may be followed past the data

type Bands = Sequence[Sequence[int]]  # first and last completed year of each


@dataclass(frozen=True)
class BandedPriors:
    """The paper's priors. The four effects are ordered as in EFFECTS."""

    mean_centre: Sequence[Sequence[float]] | None = None  # one row per band; None takes least squares
    mean_sd: Sequence[float] = (1, 1, 0.25, 0.25)
    spread_scale: Sequence[float] = (2.5, 2.5, 2.5, 2.5)  # half-Cauchy
    correlation_shape: float = 2  # LKJ
    noise_shape: float = 0.5  # inverse gamma, on the residual variances
    noise_scale: Sequence[float] = (1e-6, 1e-6)


def parse_bands(text: str) -> Bands:
    found = [re.fullmatch(r"\s*(\d{1,2})\s*[-\N{EN DASH}]\s*(\d{1,2})\s*", part) for part in text.split(",")]
    bands = sorted([int(match[1]), int(match[2])] for match in found if match)
    if len(bands) < len(found):
        raise InputError(f"--bands is {text!r}; write completed years, such as {DEFAULT_BANDS}.")
    if any(first >= last for first, last in bands):
        raise InputError(
            f"--bands {text}: a line needs two years of age, so a band must end after it starts."
        )
    if any(younger[1] >= older[0] for younger, older in pairwise(bands)):
        raise InputError(f"--bands {text} overlap. A band includes its last year: 2-5 runs to just under 6.")
    return bands


def band_name(band: Sequence[int]) -> str:
    return f"{band[0]}-{band[1]}"


def band_of(years: pd.Series | np.ndarray, bands: Bands) -> np.ndarray:
    """The position of each age's band, or -1."""
    position = np.full(len(years), -1)
    for at, (first, last) in enumerate(bands):
        position[np.asarray((years >= first) & (years < last + 1))] = at
    return position


def is_yearly_visit(rows: pd.DataFrame) -> np.ndarray:
    """In each year of a child's age, the visit nearest a birthday; complete visits come before others."""
    years, child = rows["years"].to_numpy(), pd.factorize(rows["id"])[0]
    year = child * 100 + years.astype(int)
    order = np.lexsort([np.abs(years - years.round()).round(9), rows[SIZES].isna().any(axis=1), year])
    chosen = np.zeros(len(rows), dtype=bool)
    chosen[order[np.diff(year[order], prepend=-1) != 0]] = True
    return chosen


def design_banded(
    visits: Visits, measures: Measures, bands: Bands, priors: BandedPriors | None = None
) -> Design:
    rows = measures.rows(visits)
    rows = rows.assign(child=visits.person, band=band_of(rows["years"], bands), yearly=is_yearly_visit(rows))
    rows["complete"] = rows[SIZES].notna().all(axis=1)
    usable = rows["yearly"] & rows["complete"] & (rows["band"] >= 0)
    rows["fitted"] = usable & (usable.groupby([rows["child"], rows["band"]]).transform("sum") > 1)
    counts = rows[rows["fitted"]].groupby("band")["child"].nunique()
    kept = [int(at) for at in counts.index[counts >= FEWEST_REVISITED]]
    enough = f"{FEWEST_REVISITED} children with a height and a weight in two different years"
    if not kept:
        raise InputError(
            f"{visits.source}: no band of --bands {','.join(map(band_name, bands))} has {enough}. "
            f"Its ages run from {rows['years'].min():.3g} to {rows['years'].max():.3g} years."
        )
    notes = [
        f"Band {band_name(band)} is left out: it lacks {enough}."
        for at, band in enumerate(bands)
        if at not in kept
    ]
    bands, inside = [bands[at] for at in kept], rows["band"].isin(kept)

    visits = visits.exclude(~inside, "age outside the bands")
    visits = visits.exclude(~rows["yearly"], "another visit that year is nearer the birthday")
    visits = visits.exclude(~rows["complete"], "lacks height or weight, so used just for forecasts")
    visits = visits.exclude(~rows["fitted"], "only visit in its band, so used just for forecasts")
    history, rows = rows.loc[inside & rows["yearly"], ["id", "years", *SIZES]], rows[inside & rows["fitted"]]

    lines, scatters = [], []
    for (first, _), (_, own) in zip(bands, rows.groupby("band"), strict=True):
        time, logs = own["years"].to_numpy() - first, np.log(own[SIZES].to_numpy())
        levels, slopes = np.polynomial.polynomial.polyfit(time, logs, 1)
        lines.append(np.append(levels, slopes))
        scatters.append(np.maximum((logs - levels - np.outer(time, slopes)).std(axis=0), 1e-3))
    priors = priors or BandedPriors()
    settings = {
        "B": len(bands),
        "band_start": [first for first, _ in bands],
        "pool_width": FIRST_POOL_WIDTH * min(1, FEW_VISITS / len(rows)) ** 0.25,
        "check_pooling": 0,
        "mean_prior_centre": np.array(lines if priors.mean_centre is None else priors.mean_centre).tolist(),
        "mean_prior_sd": list(priors.mean_sd),
        "spread_prior_scale": list(priors.spread_scale),
        "correlation_prior_shape": priors.correlation_shape,
        "noise_prior_shape": priors.noise_shape,
        "noise_prior_scale": list(priors.noise_scale),
    }
    scatter = np.array(scatters)  # a start on the wrong scale sends the optimiser's first step astray
    start = {
        "mean_effects": np.array(lines),
        "spread": np.hstack([scatter, scatter / 8]),
        "correlation": np.tile(np.kron(np.eye(2), [[1, 0.6], [0.6, 1]]), (len(bands), 1, 1)),
        "noise": np.square(scatter / 4),
    }
    youngest, oldest = rounded_range(rows["years"])
    spans = [[max(first, youngest), min(last + 1, oldest)] for first, last in bands]
    reach = [[max(first - MARGIN, 0), last + MARGIN] for first, last in spans]
    children = Children.of(rows, np.empty((len(visits.ids), 0)))
    info = {"spans": spans, "reach": reach, "bands": bands, "covariates": []}
    return Design(visits, history, children, settings, start, partial(_monitor, bands), info, notes)


def _monitor(bands: Bands, draws: Draws) -> dict[str, np.ndarray]:
    named: dict[str, np.ndarray] = {}
    for at, band in enumerate(map(band_name, bands)):
        for prefix, parameter in (("", "mean_effects"), ("sd_", "spread")):
            named |= {
                f"{prefix}{name}[{band}]": draws[parameter][:, :, at, k] for k, name in enumerate(EFFECTS)
            }
        for i, j in combinations(range(4), 2):
            named[f"correlation_{EFFECTS[i]}_{EFFECTS[j]}[{band}]"] = draws["correlation"][:, :, at, i, j]
        named |= {
            f"sigma_{size}[{band}]": np.sqrt(draws["noise"][:, :, at, k]) for k, size in enumerate(SIZES)
        }
    return named
