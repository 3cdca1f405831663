"""What `predict` returns, and the files that it writes."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from auxo.display import for_display, printable
from auxo.errors import InputError
from auxo.forecast.figures import child_plot
from auxo.forecast.measurements import OUTCOMES
from auxo.forecast.obesity import CONDITIONS
from auxo.forecast.population import outcomes_of
from auxo.forecast.targets import Cases, within
from auxo.output.destination import PathLike
from auxo.output.files import OutputFile
from auxo.output.store import safe_name
from auxo.units import bmi_of
from auxo.visits import Selection

if TYPE_CHECKING:
    import plotnine

POPULATION, EXCLUDED = "_population.csv", "_excluded.csv"
CHART_AGES = 60


def claim_files(
    out: PathLike,
    draws: PathLike | None = None,
    charts: Sequence[str] = (),
    inputs: Sequence[Path] = (),
    overwrite: bool = False,
) -> tuple[OutputFile, OutputFile | None]:
    """The files of the forecasts and of their draws, once it is sure that writing them loses nothing."""
    file = OutputFile(Path(out).expanduser(), "forecast predict", inputs, overwrite)
    companions = [POPULATION, EXCLUDED, *map(_chart_ending, charts)]
    file.check(companions)
    if draws is None:
        return file, None
    drawn = OutputFile(Path(draws).expanduser(), "forecast predict --draws", inputs, overwrite, "--draws")
    drawn.check_apart_from(map(file.beside, ["", *companions]))
    drawn.check()
    return file, drawn


def _chart_ending(child: str) -> str:
    return f"_chart_{safe_name(str(child))}.png"


@dataclass(frozen=True, repr=False, eq=False)
class Forecast:
    table: pd.DataFrame  # one row per target, in their order
    population: pd.DataFrame  # by year of age
    draws: np.ndarray  # joint draws: draw, target, (height, weight)
    excluded: pd.DataFrame  # rows of the history that were not used
    notes: list[str]
    problems: list[str]
    level: float
    selection: Selection
    cases: list[Cases]
    describe: Callable[[Cases], pd.DataFrame]
    inputs: Sequence[Path] = ()  # the files that were read, which `write` never replaces
    sexes: str = ""  # who the BMI reference took to be a boy

    @property
    def sound(self) -> bool:
        return not self.problems

    def write(
        self,
        out: PathLike,
        draws: PathLike | None = None,
        charts: Sequence[str] = (),
        overwrite: bool = False,
    ) -> list[Path]:
        """Write the table, and beside it the population, any unused history, and charts of these ids."""
        file, drawn = claim_files(out, draws, charts, self.inputs, overwrite)
        tables = {POPULATION: self.population, EXCLUDED: self.excluded if len(self.excluded) else None}
        written = file.write(self.table, {**tables, **{_chart_ending(c): self.chart(c) for c in charts}})
        return written + (drawn.write(self.draws_table()) if drawn else [])

    def draws_table(self) -> pd.DataFrame:
        """The joint draws, one row per draw and target."""
        count, targets = self.draws.shape[:2]
        rows = self.table[["id", "age"]].take(np.tile(np.arange(targets), count)).reset_index(drop=True)
        rows.insert(0, "draw", np.repeat(np.arange(1, count + 1), targets))
        return rows.assign(
            **{name: values.ravel().round(4) for name, values in outcomes_of(self.draws).items()}
        )

    def chart(self, child: object) -> "plotnine.ggplot":
        """One child's measurements and forecast, against the population."""
        child, per_year = str(child), self.selection.units_per_year
        case = next((case for case in self.cases if child in case.ids), None)
        if case is None:
            raise InputError(f"--chart {child}: no target has that id.")
        own = case.children.take(np.arange(len(case.ids)) == np.flatnonzero(case.ids == child)[0])
        ages = np.append(own.visits[:, 0], own.target_years)
        grid = pd.Series(np.union1d(np.linspace(ages.min() - 0.5, ages.max() + 0.5, CHART_AGES), ages))
        years = grid[within(grid, case.part.info["spans"]) | grid.isin(own.target_years)].to_numpy()
        on_grid = replace(own, target_child=np.zeros(len(years), dtype=int), target_years=years)
        case = replace(case, children=on_grid, positions=np.arange(len(years)))
        curves = {"Population": case.forgetting()} | ({"This child": case} if len(own.visits) else {})
        curve = pd.concat(
            _long(self.describe(c).assign(age=years * per_year), name) for name, c in curves.items()
        )
        measured = pd.DataFrame(own.visits * [per_year, 1, 1], columns=["age", "height", "weight"])
        measured = measured.assign(bmi=bmi_of(measured["height"], measured["weight"]))
        points = pd.concat(
            [_long(measured, "Measured"), _long(self.table[self.table["id"] == child], "Forecast")]
        )
        return child_plot(
            curve, points.dropna(subset="median"), child, self.level, self.selection.age_unit
        ).plot()

    def by_age(self) -> pd.DataFrame:
        """The whole population's medians, and any prevalence, as text with intervals."""
        rows = self.population[self.population["statistic"].isin(["median", *CONDITIONS])]
        rows = rows[rows["stratum"] == ""] if "stratum" in rows else rows
        shown = rows[["age", "n"]][rows["outcome"] == "height"].set_index("age")
        for row in rows.to_dict("records"):
            name, scale = (
                (f"median {row['outcome']}", 1)
                if row["statistic"] == "median"
                else (f"{row['statistic']} %", 100)
            )
            numbers = [scale * row[column] for column in ("estimate", "lower", "upper")]
            shown.loc[row["age"], name] = "{:.1f} ({:.1f}-{:.1f})".format(*numbers)
        return for_display(shown.reset_index())

    def __repr__(self) -> str:
        methods = self.table["method"]
        counts = {
            "from the child's own history (I)": (methods == "I").sum(),
            "from the population (P)": (methods == "P").sum(),
            "left empty for lack of a history": methods.isna().sum(),
        }
        kinds = ", ".join(f"{n:,} {how}" for how, n in counts.items() if n)
        lines = [
            f"Forecast {len(methods):,} targets: {kinds}.",
            *(f"Note: {note}" for note in self.notes),
            *(f"Problem: {problem}" for problem in self.problems),
        ]
        blocks = [textwrap.fill(line, 100, subsequent_indent="  ") for line in lines]
        if len(self.population):
            heading = f"The population by year of age, with {100 * self.level:g}% intervals:"
            blocks.insert(1, f"{heading}\n{self.by_age().to_string(index=False)}")
        return printable("\n\n".join(filter(None, [self.sexes, *blocks])))


def _long(wide: pd.DataFrame, source: str) -> pd.DataFrame:
    return pd.concat(
        pd.DataFrame(
            {
                "age": wide["age"],
                "outcome": outcome,
                "source": source,
                "median": wide[outcome],
                "lower": wide.get(f"{outcome}_lower", wide[outcome]),
                "upper": wide.get(f"{outcome}_upper", wide[outcome]),
            }
        )
        for outcome in OUTCOMES
    )
