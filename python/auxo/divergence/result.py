"""The results of `auxo diverge` and `auxo compare`."""

import os
from dataclasses import replace
from typing import Any

import pandas as pd

from auxo.divergence import figures, wording
from auxo.divergence.coding import Coding
from auxo.divergence.options import Options
from auxo.errors import InputError
from auxo.figures import Figure, trace_plot
from auxo.result import Result
from auxo.tables.read import TableLike

EFFECT_DRAWS_FILE = "stan/effect_draws.json"
MOST_NAMED = 10
REPORTED = {
    "divergence": "Divergence from the reference group",
    "gap": "The age at which the gap is reached",
    "comparison": "Models compared",
    "summary": "Population parameters",
    "metrics": "Fit criteria",
    "visits": "Visits and dropout",
    "priors": "Priors",
    "sensitivity": "The estimates under other priors",
}


class Divergence(Result):
    """A fitted model. After `model="all"` it is the chosen one, and `parts` holds them all."""

    kind = "divergence"

    @property
    def options(self) -> Options:
        return Options(**self.info["options"])

    @property
    def coding(self) -> Coding:
        return Coding(**self.info["coding"])

    @property
    def divergence(self) -> pd.DataFrame:
        return self.tables["divergence"]

    @property
    def metrics(self) -> pd.DataFrame:
        return self.tables["metrics"]

    def metric(self, name: str) -> float:
        return float(self.metrics.set_index("metric")["value"][name])

    def score(
        self, table: TableLike, out: str | os.PathLike[str] | None = None, **selection: Any
    ) -> pd.DataFrame:
        """The change points and slopes of people who were not in the fit, from their visits."""
        from auxo.divergence.scoring import score

        return score(self, table, out=out, **selection)

    def title(self) -> str:
        options = self.options
        return (
            f"Divergence in {options.outcome} by {options.group}"
            if options.group
            else f"Growth in {options.outcome}"
        )

    def findings(self) -> list[str]:
        return wording.findings(self) + (wording.choice(self.tables["comparison"]) if self.parts else [])

    def methods(self) -> str:
        return wording.methods(self)

    def report_tables(self) -> dict[str, pd.DataFrame]:
        return {
            title: self.tables[name] for name, title in REPORTED.items() if len(self.tables.get(name, ()))
        }

    def printed_tables(self) -> list[pd.DataFrame]:
        compared = [_brief(self.tables["comparison"])] if self.parts else []
        # Only the terminal names the people who move the result; the report counts them.
        named = [self.people["influential"].head(MOST_NAMED)] if "influential" in self.people else []
        return [*compared, self.summary, *named]

    def figures(self) -> dict[str, Figure]:
        shown = figures.fit_figures(self)
        if self.parts:
            shown["comparison"] = figures.comparison_figure(self.tables["comparison"])
        last = {"sigma", "sd_change_point"}
        first = sorted(
            self.draws, key=lambda name: not ("_diff" in name or name == "change_point" or name in last)
        )
        return shown | {"traces": trace_plot({name: self.draws[name] for name in first}, most=4)}

    def chosen_from(self, fits: dict[str, "Divergence"], comparison: pd.DataFrame) -> "Divergence":
        return replace(
            self,
            info=dict(self.info),
            tables=self.tables | {"comparison": comparison},
            problems=list(self.problems),
            notes=list(self.notes),
            parts=dict(fits),
        )


class Comparison(Result):
    """Saved fits of the same rows, side by side."""

    kind = "comparison"

    def title(self) -> str:
        return "Models compared"

    def findings(self) -> list[str]:
        return wording.choice(self.tables["comparison"])

    def methods(self) -> str:
        return wording.COMPARISON_METHODS

    def printed_tables(self) -> list[pd.DataFrame]:
        return [_brief(self.tables["comparison"])]

    def figures(self) -> dict[str, Figure]:
        return {"comparison": figures.comparison_figure(self.tables["comparison"])}


def as_divergence(fit: Result, name: str) -> Divergence:
    if not isinstance(fit, Divergence):
        inside = " Name one stratum's folder inside it." if fit.kind == "strata" else ""
        raise InputError(f"{name} is not a divergence fit.{inside}")
    return fit


def _brief(comparison: pd.DataFrame) -> pd.DataFrame:
    return comparison[
        ["model", "chosen", "elpd_diff", "elpd_diff_se", "dic", "pd", "conditional_dic", "pp_value_shape"]
    ]
