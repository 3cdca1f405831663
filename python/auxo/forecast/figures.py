"""Figures of a fit, and of one child's forecast."""

from typing import TYPE_CHECKING

import pandas as pd

from auxo.figures import PALETTE, Figure, colour_scales, escape
from auxo.forecast.measurements import OUTCOME_TITLES

if TYPE_CHECKING:
    import plotnine

THREE_PANELS = (8.0, 3.4)


def titled(table: pd.DataFrame) -> pd.DataFrame:
    """With each outcome's name and unit in `panel`."""
    titles = list(OUTCOME_TITLES.values())
    return table.assign(panel=pd.Categorical(table["outcome"].map(OUTCOME_TITLES), titles))


def growth_plot(growth: pd.DataFrame, age_unit: str) -> Figure:
    def build() -> "plotnine.ggplot":
        import plotnine as p9

        return (
            p9.ggplot(titled(growth), p9.aes("age", "median"))
            + p9.geom_ribbon(p9.aes(ymin="q05", ymax="q95"), fill=PALETTE[0], alpha=0.2)
            + p9.geom_ribbon(p9.aes(ymin="q25", ymax="q75"), fill=PALETTE[0], alpha=0.3)
            + p9.geom_line(colour=PALETTE[0], size=0.8)
            + p9.facet_wrap("panel", scales="free_y")
            + p9.labs(x=f"Age ({age_unit})", y="")
        )

    caption = "The fitted population: its median, and bands that hold the middle 50% and 90% of children."
    return Figure(build, caption, size=THREE_PANELS)


def fitted_plot(fitted: pd.DataFrame, age_unit: str) -> Figure:
    def build() -> "plotnine.ggplot":
        import plotnine as p9

        rows = pd.concat(
            fitted.assign(
                source=source.capitalize(), mean=fitted[f"{source}_mean"], sd=fitted[f"{source}_sd"]
            )
            for source in ("model", "observed")
        ).dropna(subset="sd")
        width = 0.45 * (fitted["age"].drop_duplicates().diff().fillna(0).max() or 1)
        return (
            p9.ggplot(
                titled(rows), p9.aes("age", "mean", ymin="mean - sd", ymax="mean + sd", colour="source")
            )
            + p9.geom_pointrange(position=p9.position_dodge(width), fatten=1.5)
            + p9.facet_wrap("panel", scales="free_y")
            + colour_scales(2)[0]
            + p9.labs(x=f"Year of age, by its start ({age_unit})", y="", colour="")
        )

    caption = "The mean and one SD on either side, in the model and in the rows that it was fitted to."
    return Figure(build, caption, size=(8.0, 3.8))


def child_plot(curve: pd.DataFrame, points: pd.DataFrame, child: str, level: float, age_unit: str) -> Figure:
    """`curve` and `points` have outcome, age, source, median, lower and upper."""

    def build() -> "plotnine.ggplot":
        import plotnine as p9

        colours = {
            "Population": PALETTE[7],
            "This child": PALETTE[0],
            "Measured": "black",
            "Forecast": PALETTE[1],
        }
        marks = titled(points)
        return (
            p9.ggplot(titled(curve), p9.aes("age", "median", ymin="lower", ymax="upper", colour="source"))
            + p9.geom_ribbon(p9.aes(fill="source"), colour="none", alpha=0.22, show_legend=False)
            + p9.geom_line(size=0.7)
            + p9.geom_linerange(data=marks[marks["source"] == "Forecast"], size=0.8, show_legend=False)
            + p9.geom_point(data=marks, size=1.8)
            + p9.facet_wrap("panel", scales="free_y")
            + p9.scale_colour_manual(values=colours)
            + p9.scale_fill_manual(values=colours)
            + p9.labs(x=f"Age ({age_unit})", y="", colour="")
            + p9.ggtitle(f"Child {escape(child)}: medians and {100 * level:g}% intervals")
        )

    return Figure(build, "One child's history and forecast.", shows_people=True, size=(9.0, 4.0))
