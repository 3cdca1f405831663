"""The studies' figures, each drawn from a table that is saved beside it."""

import textwrap
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import stats

from auxo.figures import PALETTE, Figure, colours, escaped_levels
from auxo.studies.uniformity import SHARES, band, counts_below

if TYPE_CHECKING:
    import plotnine

PANELS_ACROSS = 4
GREY = "#DDDDDD"


def rank_figure(program: str, rows: pd.DataFrame, level: float) -> Figure:
    def build() -> "plotnine.ggplot":
        import plotnine as p9

        pieces = []
        for parameter, own in rows.groupby("parameter", sort=False):
            counts, (lower, upper) = counts_below(own["rank"].to_numpy(dtype=int)), band(len(own), level)
            curves = {"excess": counts, "lower": lower, "upper": upper}
            pieces.append(
                pd.DataFrame({name: values / len(own) - SHARES for name, values in curves.items()}).assign(
                    share=SHARES, parameter=parameter, inside=all((lower <= counts) & (counts <= upper))
                )
            )
        lines = pd.concat(pieces, ignore_index=True)
        lines["parameter"] = escaped_levels(lines["parameter"]).rename_categories(_folded)
        return (
            p9.ggplot(lines, p9.aes("share", "excess"))
            + p9.geom_ribbon(p9.aes(ymin="lower", ymax="upper"), fill=GREY)
            + p9.geom_line(p9.aes(colour="inside"), show_legend=False)
            + p9.scale_colour_manual(values={True: PALETTE[0], False: PALETTE[1]})
            + p9.scale_x_continuous(breaks=[0, 0.5, 1], labels=["0", "0.5", "1"], minor_breaks=[])
            + p9.scale_y_continuous(minor_breaks=[])
            + p9.facet_wrap("parameter", ncol=PANELS_ACROSS)
            + p9.labs(x="Rank of the true value, as a share", y="ECDF minus uniform", title=program)
            + p9.theme(strip_text=p9.element_text(size=7.5))
        )

    caption = (
        f"Ranks for {program}. The curves of a right program stay inside the grey bands; one that leaves is "
        "orange. A hump means biased estimates, and a wave means intervals of the wrong width."
    )
    return Figure(build, caption, size=(8, 1 + 1.25 * np.ceil(rows["parameter"].nunique() / PANELS_ACROSS)))


def _folded(parameter: str) -> str:
    lines = parameter.replace("[", "\n[").splitlines()
    return "\n".join(textwrap.fill(line, 26) for line in lines)


def cover_figure(cover: pd.DataFrame, nominal: float) -> Figure:
    def build() -> "plotnine.ggplot":
        import plotnine as p9

        replicates = cover["replicates"].iloc[0]
        low, high = np.array(stats.binom.interval(0.95, replicates, nominal)) / replicates
        order = cover["parameter"].unique()[::-1].tolist()
        rows = cover.assign(parameter=escaped_levels(cover["parameter"], order))
        return (
            p9.ggplot(rows, p9.aes("cover", "parameter"))
            + p9.scale_y_discrete()
            + p9.annotate("rect", xmin=low, xmax=high, ymin=-np.inf, ymax=np.inf, fill=GREY, alpha=0.7)
            + p9.geom_vline(xintercept=nominal, linetype="dashed")
            + p9.geom_point(colour=PALETTE[0], size=2)
            + p9.facet_wrap("scenario", nrow=1)
            + p9.labs(x="Share of 95% intervals that hold the truth", y="")
            + p9.theme(panel_spacing_x=0.03)
        )

    caption = "Cover under the default priors. By chance alone, one point in twenty falls outside the grey."
    return Figure(build, caption, size=(8.5, 4.2))


def power_figure(table: pd.DataFrame, enough: float) -> Figure:
    chances, widths = "Probability", "Width of the 95% interval"

    def build() -> "plotnine.ggplot":
        import plotnine as p9

        rows = table.assign(
            size=_sizes(table),
            panel=np.where(table["quantity"].str.endswith("_width"), widths, chances),
            quantity=escaped_levels(table["quantity"].str.removesuffix("_width").str.replace("_", " ")),
            lower=table["lower"].fillna(table["value"]).clip(lower=0),
            upper=table["upper"].fillna(table["value"]),
        ).dropna(subset="value")
        limits = pd.DataFrame({"panel": [chances, chances, widths], "y": [0, 1, 0]})
        apart = p9.position_dodge(width=0.25)
        return (
            p9.ggplot(rows, p9.aes("size", "value", colour="quantity", group="quantity"))
            + p9.geom_hline(p9.aes(yintercept="y"), limits, alpha=0)
            + p9.geom_hline(
                p9.aes(yintercept="y"), limits[:1].assign(y=enough), linetype="dashed", colour="grey"
            )
            + p9.geom_line(position=apart)
            + p9.geom_pointrange(p9.aes(ymin="lower", ymax="upper"), position=apart, show_legend=False)
            + p9.scale_colour_manual(values=colours(table["quantity"].nunique()))
            + p9.facet_wrap("panel", scales="free_y")
            + p9.labs(x="Cases/controls", y="", colour="")
            + p9.theme(axis_text_x=p9.element_text(rotation=45 * (rows["size"].nunique() > 4)))
        )

    caption = f"Power and precision by size, with 95% Monte Carlo intervals. The dashed line is {enough:.0%}."
    return Figure(build, caption, size=(8, 4.2))


def drift_figure(table: pd.DataFrame) -> Figure:
    def build() -> "plotnine.ggplot":
        import plotnine as p9

        rows = table.assign(
            size=_sizes(table), method=escaped_levels(table["method"]), type="Type " + table["type"]
        )
        apart = p9.position_dodge(width=0.4)
        return (
            p9.ggplot(rows.dropna(subset="age"), p9.aes("size", "age", colour="method", group="method"))
            + p9.geom_hline(yintercept=table["truth"].iloc[0], linetype="dashed", colour="grey")
            + p9.geom_line(position=apart)
            + p9.geom_pointrange(p9.aes(ymin="age_q05", ymax="age_q95"), position=apart, show_legend=False)
            + p9.scale_colour_manual(values=colours(table["method"].nunique()))
            + p9.facet_wrap("type", nrow=1)
            + p9.labs(x="Cases/controls", y="Age of divergence (years)", colour="")
        )

    caption = (
        "The age that each method gives: its mean, and the range that holds 90% of the cohorts in which it "
        "gives one. The dashed line is the true age at which the typical curves part."
    )
    return Figure(build, caption, size=(8, 4.2))


def _sizes(table: pd.DataFrame) -> pd.Categorical:
    return escaped_levels(table["cases"].astype("str") + "/" + table["controls"].astype("str"))
