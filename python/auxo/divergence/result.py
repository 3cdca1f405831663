"""The results of `auxo diverge` and `auxo compare`."""

import os
from dataclasses import asdict, replace
from typing import Any

import pandas as pd

from auxo.divergence import figures
from auxo.divergence.coding import Coding
from auxo.divergence.options import SMOOTH, Options
from auxo.divergence.words.choice import choice, disagreements
from auxo.divergence.words.findings import findings
from auxo.divergence.words.methods import COMPARISON_METHODS, methods
from auxo.divergence.words.phrases import Phrases
from auxo.errors import InputError
from auxo.figures import Figure, trace_plot
from auxo.output.census import Levels
from auxo.result import Result
from auxo.tables.read import TableLike

EFFECT_DRAWS_FILE = "stan/effect_draws.json"
SMOOTH_DRAWS_FILE = "people/stan/score_draws.json"
CONTRADICTED = "The data contradict this model. Use --model smooth, or fewer ages (--min-age, --max-age)."
MISFIT = "This model does not fit the data. Its estimates are kept, but do not report them."
MOST_NAMED = 10
REPORTED = {
    "divergence": "Divergence from the reference group",
    "gap": "The age at which the gap is reached",
    "misses": "Where the broken line misses the data",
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
    along_age = ("curves", "difference", "smooth_curves", "smooth_difference", "profile", "simulated")

    @property
    def options(self) -> Options:
        return Options(**self.info["options"])

    @property
    def coding(self) -> Coding:
        return Coding(**self.info["coding"])

    @property
    def phrases(self) -> Phrases:
        return Phrases(self.options, self.coding, self.info["selection"]["age_unit"])

    @property
    def is_smooth(self) -> bool:
        return bool(self.info["model"] == SMOOTH)

    @property
    def contradicted(self) -> bool:
        return CONTRADICTED in self.problems

    @property
    def failed_diagnostics(self) -> list[str]:
        return [problem for problem in self.problems if problem != CONTRADICTED]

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
        """For people who were not in the fit: their effects under a broken line, or their smooth curves."""
        from auxo.divergence.scoring import score

        return score(self, table, out=out, **selection)

    def title(self) -> str:
        group, outcome = self.options.group, self.phrases.outcome
        return f"Divergence in {outcome} by {group}" if group else f"Growth in {outcome}"

    def failure(self) -> str:
        return super().failure() if self.failed_diagnostics else MISFIT

    def findings(self) -> list[str]:
        return findings(self) + (_choice(self) if self.parts else [])

    def methods(self) -> str:
        return methods(self)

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

    def fewest_people(self) -> int:
        """Every difference is from the reference group, and a comparison needs one more."""
        sizes = self.tables["visits"].set_index("group")["people"]
        return int(min(super().fewest_people(), *sizes.filter(self.coding.groups[:1]), *sizes.nlargest(2)))

    def narrowed(self, rare: Levels, ages: tuple[float, float]) -> Result:
        coding, small = self.coding, rare.get(self.options.group or "", [])
        terms = {f"{name}={level}" for name, levels in rare.items() for level in levels}
        coding = replace(
            coding,
            groups=[group for group in coding.groups if group not in small],
            levels={
                name: [one for one in own if f"{name}={one}" not in terms]
                for name, own in coding.levels.items()
            },
            scaling={term: scale for term, scale in coding.scaling.items() if term not in terms},
        )
        info = self.info | {"coding": asdict(coding)}
        tables = _without_groups(self.tables, small)
        if small:  # the window runs between groups' change points
            info.pop("window", None)
            tables.pop("slopes", None)
        return replace(self, info=info, tables=tables)

    def chosen_from(self, fits: dict[str, "Divergence"], comparison: dict[str, pd.DataFrame]) -> "Divergence":
        return replace(
            self,
            info=dict(self.info),
            tables=self.tables | comparison,
            problems=list(self.problems),
            notes=list(self.notes),
            parts=dict(fits),
        )


class Comparison(Result):
    """Saved fits of the same rows, side by side."""

    kind = "comparison"

    def title(self) -> str:
        return "Models compared"

    def failure(self) -> str:
        return (
            "The chosen model does not fit the data."
            if self.problems == [CONTRADICTED]
            else super().failure()
        )

    def findings(self) -> list[str]:
        return _choice(self)

    def methods(self) -> str:
        return COMPARISON_METHODS

    def narrowed(self, rare: Levels, ages: tuple[float, float]) -> Result:
        small = [label for column in self.info.get("grouped_by", ()) for label in rare.get(column, ())]
        return replace(self, tables=_without_groups(self.tables, small))

    def printed_tables(self) -> list[pd.DataFrame]:
        return [_brief(self.tables["comparison"])]

    def figures(self) -> dict[str, Figure]:
        return {"comparison": figures.comparison_figure(self.tables["comparison"])}


def as_divergence(fit: Result, name: str) -> Divergence:
    if not isinstance(fit, Divergence):
        inside = " Name one stratum's folder inside it." if fit.kind == "strata" else ""
        raise InputError(f"{name} is not a divergence fit.{inside}")
    return fit


def _without_groups(tables: dict[str, pd.DataFrame], groups: list[str]) -> dict[str, pd.DataFrame]:
    return {
        name: table[~table["group"].isin(groups)].reset_index(drop=True) if "group" in table else table
        for name, table in tables.items()
    }


def _choice(result: Result) -> list[str]:
    rivals = result.tables.get("rivals")
    return [*choice(result.tables["comparison"]), *([] if rivals is None else disagreements(rivals))]


def _brief(comparison: pd.DataFrame) -> pd.DataFrame:
    return comparison[
        ["model", "chosen", "elpd_diff", "elpd_diff_se", "dic", "pd", "conditional_dic", "contradicted"]
    ]
