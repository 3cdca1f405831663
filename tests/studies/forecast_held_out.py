"""Forecast the last year of children left out of the fit, in two real studies: make study-forecast_held_out

Children are split into two halves. Each half is forecast by a fit to the other, and the results are pooled.
"""

import numpy as np
import pandas as pd
from scipy.stats import skew, wasserstein_distance

import auxo
from support import shared_file

# The years of age, the banded model's bands, and the continuous model's covariates.
STUDIES = {"nghs": (10, 14, "10-14", ["race"]), "berkeley": (2, 11, "2-5,6-11", ["sex"])}
SHORTEST_HORIZON = 0.75  # years between the history and the visit that is forecast


def halves(study):
    """For each half: the other half's visits, its own earlier visits, and its last visits."""
    first, last, _, _ = STUDIES[study]
    visits = pd.read_csv(shared_file(f"data/{study}.csv")).rename(columns=str.lower)
    visits = visits[visits["age"].between(first, last + 1, inclusive="left")].sort_values(["id", "age"])
    half = pd.factorize(visits["id"])[0] % 2
    for held_out in (0, 1):
        own = visits[half == held_out]
        target = own.dropna(subset=["height", "weight"]).groupby("id").tail(1)
        history = own[own["age"] <= own["id"].map(target.set_index("id")["age"]) - SHORTEST_HORIZON]
        yield visits[half != held_out], history, target[target["id"].isin(history["id"])]


def held_out_scores(study, model):
    """`banded` is scored with the paper's plug-in shortcut."""
    _, _, bands, covariates = STUDIES[study]
    options = {"bands": bands} if model == "banded" else {"covariate": covariates}
    forecasts, targets, populations, sound = [], [], [], True
    for fitted, history, target in halves(study):
        fit = auxo.forecast.fit(fitted, model=model, **options)
        shared = {"plug_in": model == "banded", "level": 0.9, "simulations": 100}
        forecasts.append(auxo.forecast.predict(fit, target, history=history, **shared).table)
        populations.append(auxo.forecast.predict(fit, target, method="P", **shared).draws)
        targets.append(target)
        sound &= fit.sound
    forecast, target = pd.concat(forecasts, ignore_index=True), pd.concat(targets, ignore_index=True)
    height, weight = np.concatenate(populations, axis=1).T.astype(float)
    scores = {"children": len(target), "sound": sound}
    for size in ("height", "weight"):
        scores[f"rmse_{size}"] = np.sqrt(np.mean((forecast[size] - target[size]) ** 2))
        scores[f"wasserstein_{size}"] = wasserstein_distance(forecast[size], target[size])
        scores[f"cover_{size}"] = (
            target[size].between(forecast[f"{size}_lower"], forecast[f"{size}_upper"]).mean()
        )
    bmi = target["weight"] / (target["height"] / 100) ** 2
    scores["cover_bmi"] = bmi.between(forecast["bmi_lower"], forecast["bmi_upper"]).mean()
    return scores | {"skewness_pred_p": skew(weight / height**2).mean(), "skewness_observed": skew(bmi)}


if __name__ == "__main__":
    table = {
        (study, model): held_out_scores(study, model)
        for study in STUDIES
        for model in ("banded", "continuous")
    }
    print(pd.DataFrame(table).astype(float).round(3).to_string())
