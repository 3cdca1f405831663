"""A fitted model of height and weight."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from auxo.figures import Figure, trace_plot
from auxo.forecast.banded import band_name
from auxo.forecast.engine import Engine
from auxo.forecast.figures import fitted_plot, growth_plot
from auxo.output.census import Levels
from auxo.output.disclosure import Rule
from auxo.result import Masks, Result, Strata
from auxo.visits import Selection

SOURCE = "Kauppala, Susi and Kulathinal (doi:10.1002/sim.70421)"


class ForecastFit(Result):
    kind = "forecast"
    along_age = ("growth",)

    @property
    def engine(self) -> Engine:
        parameters = {name: np.concatenate(self.draws[name]) for name in self.info["parameters"]}
        return Engine(self.info["program"], self.info["settings"], parameters)

    @property
    def age_unit(self) -> str:
        return self.info["selection"]["age_unit"]

    def fewest_people(self) -> int:
        """Every level's effect is measured from the first."""
        counts = self.census.levels
        factors = [own for own in self.info["covariates"] if own["levels"] and own["name"] in counts]
        return min([super().fewest_people(), *(counts[own["name"]][own["levels"][0]] for own in factors)])

    def withheld_cells(self, rule: Rule) -> Masks:
        return {"fitted": withheld_years(self.tables["fitted"], rule)} if "fitted" in self.tables else {}

    def narrowed(self, rare: Levels, ages: tuple[float, float]) -> Result:
        """The spline coefficients of a rare level or age are a child's own, and forecasts need them all."""
        if not rare and np.isinf(ages).all():
            return self
        first, last = np.divide(ages, Selection(**self.info["selection"]).units_per_year)
        knot_ages = self.summary["parameter"].map(_knot_age)
        info = self.info | {
            "settings": {name: own for name, own in self.info["settings"].items() if "_knots" not in name},
            "covariates": [
                {
                    "name": own["name"],
                    "levels": [x for x in own["levels"] if x not in rare.get(own["name"], ())],
                }
                for own in self.info["covariates"]
            ],
            **{name: np.clip(self.info[name], first, last).tolist() for name in ("spans", "reach")},
        }
        summary = self.summary[~((knot_ages < ages[0]) | (knot_ages > ages[1]))].reset_index(drop=True)
        files = {name: text for name, text in self.files.items() if name.endswith(".stan")}
        return replace(self, info=info, tables=self.tables | {"summary": summary}, draws={}, files=files)

    def title(self) -> str:
        return "Height and weight"

    def findings(self) -> list[str]:
        if "growth" not in self.tables:
            return ["These draws come from the priors alone."]
        growth = self.tables["growth"].set_index(["age", "outcome"])
        ages = self.tables["growth"]["age"]
        lines = [
            f"The {self.info['model']} model is fitted from age {ages.min():.3g} to {ages.max():.3g} "
            f"{self.age_unit}. `auxo forecast predict` forecasts from it."
        ]
        for age in (ages.min(), ages.max()):
            height, weight, bmi = (
                "{median:.1f} {0} (90% between {q05:.1f} and {q95:.1f})".format(
                    unit, **growth.loc[age, outcome]
                )
                for outcome, unit in (("height", "cm"), ("weight", "kg"), ("bmi", "kg/m²"))
            )
            lines.append(f"At age {age:.3g} the median height is {height}, weight {weight} and BMI {bmi}.")
        return lines

    def methods(self) -> str:
        describe = self._banded_methods if self.info["model"] == "banded" else self._continuous_methods
        sampler = self.info["sampler"]
        how = (
            "Stan's no-U-turn sampler (Hoffman and Gelman 2014)"
            if sampler["name"] == "NUTS"
            else sampler["name"]
        )
        return (
            f"{describe()} The children's own effects were integrated out exactly. The posterior was sampled "
            f"by {how}, {sampler['draws']:,} draws in "
            f"{sampler['chains']} chains. Information criteria use each child's marginal likelihood, and pD "
            "is the mean deviance minus the deviance at the posterior mean."
        )

    def _banded_methods(self) -> str:
        given = {name: _numbers(value) for name, value in self.info["settings"].items()}
        pooling = self.info["sampler"].get("pooling")
        return (
            f"Following {SOURCE}, log height and log weight were straight lines in age within each band "
            f"({', '.join(map(band_name, self.info['bands']))} years), with four jointly normal effects per "
            "child and independent residuals. One visit per year of age was kept, the nearest to a birthday. "
            f"The mean effects had normal priors with means {given['mean_prior_centre']} and SDs "
            f"{given['mean_prior_sd']}, their SDs half-Cauchy priors with scales "
            f"{given['spread_prior_scale']}, their correlations an LKJ({given['correlation_prior_shape']}) "
            f"prior, and the residual variances inverse-gamma priors with shape {given['noise_prior_shape']} "
            f"and scales {given['noise_prior_scale']}."
        ) + (
            f" Children with similar ages shared one of {pooling['pools']:,} covariances, which moves no "
            f"estimate by more than about {pooling['error']:.2f} posterior SDs."
            if pooling
            else ""
        )

    def _continuous_methods(self) -> str:
        settings = self.info["settings"]
        skewed = "BMI" if settings["height_power"] else "weight"
        names = ", ".join(covariate["name"] for covariate in self.info["covariates"])
        priors = "; ".join(
            f"{name.removesuffix('_prior').replace('_', ' ')} {_numbers(value)}"
            for name, value in settings.items()
            if name.endswith("_prior")
        )
        return (
            f"Extending {SOURCE}, log height and log weight of {self.info['children_fitted']:,} children "
            f"were cubic splines in age with {settings['J']} coefficients"
            f"{f', plus a spline for each of {names}' if names else ''}. A child's deviations were linear "
            f"between {settings['K']} knots, where they followed a second-order vector autoregression that "
            f"changed with age. Measurements had independent errors, and log {skewed} was skewed by a "
            "sinh-arcsinh map (Jones and Pewsey 2009). Functions of age had normal random-walk priors, given "
            f"for height and then weight as (mean, SD of the level, SD of a step): {priors}."
        )

    def report_tables(self) -> dict[str, pd.DataFrame]:
        headings = {
            "fitted": "The model beside the fitted rows, by year of age",
            "summary": "Parameters",
            "metrics": "Information criteria",
        }
        short = super().report_tables()
        shown = {
            heading: self.tables[name] for name, heading in headings.items() if name.capitalize() in short
        }
        effects = self.summary[self.summary["parameter"].str.startswith("effect_")]
        return shown | ({"The covariates' effects, by age": effects} if len(effects) else {})

    def printed_tables(self) -> list[pd.DataFrame]:
        return []

    def figures(self) -> dict[str, Figure]:
        figures = {"trace": trace_plot({"log density": self.sample_stats["lp"]})}
        if "growth" not in self.tables:
            return figures
        return {
            "growth": growth_plot(self.tables["growth"], self.age_unit),
            **(
                {"fitted": fitted_plot(fitted, self.age_unit)} if len(fitted := self.tables["fitted"]) else {}
            ),
        } | figures


class ForecastStrata(Strata):
    """Strata have their own knots, so their parameters cannot be set side by side."""

    kind = "forecast-strata"

    def report_tables(self) -> dict[str, pd.DataFrame]:
        return {}

    def figures(self) -> dict[str, Figure]:
        return {}


def withheld_years(fitted: pd.DataFrame, rule: Rule) -> pd.Series:
    """No total over the years is shown, so each stands alone. Formats 1 and 2 counted only visits."""
    return rule.too_few(fitted.get("people", fitted.get("n", pd.Series(dtype=int))))


def _knot_age(parameter: str) -> float:
    found = re.search(r"age=([\d.e+-]+)\]$", parameter)
    return float(found[1]) if found else np.nan


def _numbers(value: object) -> str:
    return f"({', '.join(map(_numbers, value))})" if isinstance(value, list) else f"{value:.3g}"
