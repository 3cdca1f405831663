"""The findings and figures of a check."""

from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from auxo.figures import PALETTE, Figure
from auxo.forecast.check_disclosure import withheld_rows
from auxo.forecast.densities import SOURCES
from auxo.forecast.figures import fitted_plot, titled
from auxo.forecast.measurements import OUTCOME_TITLES, OUTCOMES
from auxo.forecast.result import SOURCE, withheld_years
from auxo.forecast.scores import ALL_AGES
from auxo.output.disclosure import Rule
from auxo.result import Masks, Result
from auxo.visits import Selection

if TYPE_CHECKING:
    import plotnine

COLOURS = {"Observed": "black", "Pred-P": PALETTE[1], "Pred-C": PALETTE[0], "Pred-I": PALETTE[2]}
NAMES = {"height": ("height", "cm"), "weight": ("weight", "kg"), "bmi": ("BMI", "kg/m²")}
DISTANCES = {
    "wasserstein_height": "Wasserstein, height (cm)",
    "wasserstein_weight": "Wasserstein, weight (kg)",
    "wasserstein_bmi": "Wasserstein, BMI (kg/m²)",
    "wasserstein_joint": "Wasserstein, joint",
    "euclidean": "Euclidean, per child",
}
PANELS_ACROSS = 4


class ForecastCheck(Result):
    kind = "forecast-check"

    @property
    def overall(self) -> pd.DataFrame:
        """The scores over all ages."""
        scores = self.tables["scores"]
        return scores[scores["age"] == ALL_AGES].drop(columns="age")

    def withheld_cells(self, rule: Rule) -> Masks:
        if "predictions" not in self.people:
            return {}
        per_year = Selection(**self.info["selection"]).units_per_year
        fitted = withheld_years(self.tables["fitted"], rule)
        return withheld_rows(self.tables, self.people["predictions"], per_year, rule) | {"fitted": fitted}

    def title(self) -> str:
        return "Check of height and weight forecasts"

    def findings(self) -> list[str]:
        lines = []
        for method, how in (("I", "from a child's own history"), ("P", "from the population alone")):
            rows = self.overall[self.overall["method"] == method]
            if len(rows):
                records = rows.to_dict("records")
                errors = ", ".join(f"{row['rmse']:.2f} {NAMES[row['outcome']][1]}" for row in records)
                covers = ", ".join(f"{row['cover_90']:.0%} of {NAMES[row['outcome']][0]}s" for row in records)
                lines.append(
                    f"Forecasts {how} (Pred-{method}, {rows['n'].max():,} targets) have root mean square "
                    f"errors of {errors}. Their 90% intervals hold {covers}."
                )
        flags = self.tables["flags"]
        for method in "CP" if len(flags) else "":
            flagged = flags[flags["flagged"] & (flags["method"] == method)].groupby("outcome", sort=False)[
                "age"
            ]
            where = "; ".join(
                f"{NAMES[str(outcome)][0]} at age {', '.join(ages)}" for outcome, ages in flagged
            )
            lines.append(
                f"Pred-{method}'s medians miss by a clinically meaningful amount for {where}."
                if where
                else f"Pred-{method}'s medians are within 2 cm, 1 kg and 0.5 kg/m² at every age shown."
            )
        return lines

    def methods(self) -> str:
        uncertainty = (
            "As in that paper, parameters were fixed at their posterior means, and a population was "
            "made of predictive means for children with a history and of one draw of the effects for others."
            if self.info["plug_in"]
            else "Each predicted population was one joint draw from the posterior predictive distribution."
        )
        return (
            f"Forecasts of the {self.info['model']} model were checked on visits outside the fit, following "
            f"{SOURCE}. Pred-I uses a child's own history, Pred-P the population alone, and Pred-C the first "
            f"where there is a history and the second elsewhere. {uncertainty} Summary statistics, first "
            "Wasserstein distances (jointly with L1 ground cost in cm and kg) and Euclidean distances were "
            f"averaged over up to {self.info['simulations']} such populations. Errors refer to predictive "
            "medians; CRPS is the continuous ranked probability score (Gneiting and Raftery 2007)."
        )

    def report_tables(self) -> dict[str, pd.DataFrame]:
        distributions, flags = self.tables["distributions"], self.tables["flags"]
        tables = {
            "Accuracy for each child": self.overall,
            "Who has a history": self.tables["histories"],
            "Medians that differ by 2 cm, 1 kg or 0.5 kg/m²": flags[flags["flagged"]].drop(columns="flagged"),
            "Observed and predicted distributions, over all ages": distributions[
                distributions["age"] == ALL_AGES
            ].drop(columns="age"),
            "The model beside the fitted rows, by year of age": self.tables["fitted"],
        }
        return {heading: table for heading, table in tables.items() if len(table)}

    def printed_tables(self) -> list[pd.DataFrame]:
        return [self.overall]

    def figures(self) -> dict[str, Figure]:
        figures = {}
        densities, joint = self.tables["densities"], self.tables["joint_densities"]
        for outcome in densities["outcome"].unique():
            rows = densities[densities["outcome"] == outcome]
            caption = f"Observed and predicted densities of {NAMES[outcome][0]}, by year of age."
            figures[f"density_{outcome}"] = Figure(partial(_density_plot, rows), caption, size=_size(rows))
        if len(joint):
            caption = "Height and weight together: contours around the densest 50% and 90% of children."
            figures["density_joint"] = Figure(partial(_joint_plot, joint), caption, size=_size(joint))
        unit = self.info["selection"]["age_unit"]
        distances = self.tables["distances"]
        for group, rows in distances[distances["age"] != ALL_AGES].groupby("group"):
            who = "all targets" if group == "target" else "the targets that have a history"
            caption = f"Distances from the measured values for {who}: mean and SD over the simulations."
            name = "distances" if group == "target" else "distances_with_history"
            figures[name] = Figure(partial(_distance_plot, rows, unit), caption, size=(8.0, 5.0))
        if len(self.tables["fitted"]) and "stratum" not in self.tables["fitted"]:
            figures["fitted"] = fitted_plot(self.tables["fitted"], unit)
        if "predictions" in self.people and (self.people["predictions"]["method"] == "I").any():
            caption = "Each child's measured value against Pred-I's median and one draw of Pred-P."
            figures["children"] = Figure(
                partial(_children_plot, self.people["predictions"]), caption, True, (9.0, 3.8)
            )
        return figures


def _size(rows: pd.DataFrame) -> tuple[float, float]:
    count = rows["age"].nunique()
    return 1.5 + 1.7 * min(max(count, 2), PANELS_ACROSS), 1.2 + 1.8 * -(-count // PANELS_ACROSS)


def _by_age(rows: pd.DataFrame, mapping: "plotnine.aes") -> "plotnine.ggplot":
    import plotnine as p9

    panels = "Age " + rows["age"]
    rows = rows.assign(
        panel=pd.Categorical(panels, panels.unique()), source=pd.Categorical(rows["source"], SOURCES)
    )
    return (
        p9.ggplot(rows, mapping)
        + p9.facet_wrap("panel", ncol=min(PANELS_ACROSS, panels.nunique()), scales="free")
        + p9.scale_colour_manual(values=COLOURS)
        + p9.labs(colour="")
        + p9.theme(axis_text=p9.element_text(size=8))
    )


def _density_plot(rows: pd.DataFrame) -> "plotnine.ggplot":
    import plotnine as p9

    return (
        _by_age(rows, p9.aes("value", "density", colour="source"))
        + p9.geom_line(size=0.7)
        + p9.labs(x=OUTCOME_TITLES[rows["outcome"].iloc[0]], y="Density")
        + p9.theme(axis_text_y=p9.element_blank())
    )


def _joint_plot(rows: pd.DataFrame) -> "plotnine.ggplot":
    import plotnine as p9

    return (
        _by_age(rows, p9.aes("height", "weight", colour="source", group="line"))
        + p9.geom_path(size=0.6)
        + p9.labs(x=OUTCOME_TITLES["height"], y=OUTCOME_TITLES["weight"])
    )


def _distance_plot(rows: pd.DataFrame, age_unit: str) -> "plotnine.ggplot":
    import plotnine as p9

    rows = rows.assign(
        panel=pd.Categorical(rows["distance"].map(DISTANCES), list(DISTANCES.values())),
        age=pd.Categorical(rows["age"], sorted(rows["age"].unique(), key=float)),
        method="Pred-" + rows["method"],
    )
    return (
        p9.ggplot(rows, p9.aes("age", "mean", ymin="mean - sd", ymax="mean + sd", colour="method"))
        + p9.geom_pointrange(position=p9.position_dodge(0.5), fatten=2)
        + p9.facet_wrap("panel", scales="free")
        + p9.expand_limits(y=0)
        + p9.scale_colour_manual(values=COLOURS)
        + p9.labs(x=f"Year of age, by its start ({age_unit})", y="", colour="")
    )


def _children_plot(people: pd.DataFrame, most: int = 3000) -> "plotnine.ggplot":
    import plotnine as p9

    people = people[people["method"] == "I"]
    people = people.sample(min(most, len(people)), random_state=0)
    rows = pd.concat(
        pd.DataFrame(
            {
                "outcome": outcome,
                "method": method,
                "observed": people[f"observed_{outcome}"],
                "predicted": people[prefix + outcome],
            }
        )
        for method, prefix in (("Pred-P", "population_"), ("Pred-I", ""))
        for outcome in OUTCOMES
    )
    return (
        p9.ggplot(titled(rows.dropna()), p9.aes("observed", "predicted", colour="method"))
        + p9.geom_point(size=1.4, alpha=0.6, stroke=0)
        + p9.geom_abline(size=0.3)
        + p9.facet_wrap("panel", scales="free")
        + p9.scale_colour_manual(values=COLOURS)
        + p9.guides(colour=p9.guide_legend(override_aes={"size": 3, "alpha": 1}))
        + p9.labs(x="Measured", y="Predicted", colour="")
    )
