"""The figures of a clustering, drawn from the tables that are saved with it."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from auxo.figures import PALETTE, Figure, colour_scales, escape, escaped_levels
from auxo.thinning import evenly_spaced

if TYPE_CHECKING:
    from plotnine import ggplot

MOST_CLUSTERS = len(PALETTE)
MOST_HEAT_MAP_CHILDREN = 250
MOST_CHILD_PANELS = 6


class Axes(NamedTuple):
    age: str
    outcome: str

    def labels(self) -> Any:
        import plotnine as p9

        return p9.labs(x=self.age, y=escape(self.outcome), colour="Cluster", fill="Cluster")


def with_names(table: pd.DataFrame, clusters: pd.DataFrame) -> pd.DataFrame:
    """The rows of these clusters, with a `name` that gives the size and says which are not firm."""
    names = {
        cluster: f"{cluster} (n = {size:,}{'' if firm else ', not firm'})"
        for cluster, size, firm in zip(
            clusters["cluster"], clusters["children"], clusters["firm"], strict=True
        )
    }
    rows = table[table["cluster"].isin(names)]
    return rows.assign(name=pd.Categorical(rows["cluster"].map(names), list(names.values())))


def probability_fill() -> Any:
    import plotnine as p9

    return p9.scale_fill_gradient(low="white", high="#08306B", limits=(0, 1), name="Chance of one cluster")


def mean_curves(curves: pd.DataFrame, clusters: pd.DataFrame, axes: Axes) -> Figure:
    def build() -> "ggplot":
        import plotnine as p9

        return (
            p9.ggplot(with_names(curves, clusters), p9.aes("age", "mean", ymin="lower", ymax="upper"))
            + p9.geom_ribbon(p9.aes(fill="name"), alpha=0.2)
            + p9.geom_line(p9.aes(colour="name"), size=1)
            + colour_scales(len(clusters))
            + axes.labels()
            + p9.theme(legend_position="right")
        )

    return Figure(build, "The mean curve of each cluster's members, with its 95% band.")


def trajectories(examples: pd.DataFrame, curves: pd.DataFrame, clusters: pd.DataFrame, axes: Axes) -> Figure:
    columns = min(len(clusters), 2 if len(clusters) == 4 else 3)

    def build() -> "ggplot":
        import plotnine as p9

        return (
            p9.ggplot(with_names(examples, clusters), p9.aes("age"))
            + p9.geom_line(p9.aes(y="outcome", group="id"), colour="#777777", size=0.3, alpha=0.7)
            + p9.geom_line(
                p9.aes(y="mean", colour="name"), with_names(curves, clusters), size=1.3, show_legend=False
            )
            + p9.facet_wrap("name", ncol=columns)
            + p9.theme(panel_spacing_x=0.025)
            + colour_scales(len(clusters))
            + axes.labels()
        )

    caption = "The measurements of a few random children of each cluster, and the cluster's mean curve."
    return Figure(build, caption, shows_people=True, size=(7.5, 0.8 + 2.3 * np.ceil(len(clusters) / columns)))


def children(people: dict[str, pd.DataFrame], axes: Axes) -> Figure:
    def build() -> "ggplot":
        import plotnine as p9

        examples = people["examples"].drop_duplicates("id")
        in_turn = examples.assign(turn=examples.groupby("cluster").cumcount()).sort_values(
            ["turn", "cluster"]
        )
        chosen = in_turn.head(MOST_CHILD_PANELS).set_index("id")["cluster"]
        titles = {child: f"{child} (cluster {cluster})" for child, cluster in chosen.items()}

        def rows(name: str) -> pd.DataFrame:
            own = people[name][people[name]["id"].isin(titles)]
            return own.assign(panel=escaped_levels(own["id"].map(titles), list(titles.values())))

        plot = (
            p9.ggplot(rows("curves"), p9.aes("age", "mean"))
            + p9.geom_ribbon(p9.aes(ymin="lower", ymax="upper"), fill=PALETTE[0], alpha=0.2)
            + p9.geom_line(colour=PALETTE[0])
            + p9.geom_point(p9.aes(y="outcome"), rows("examples"), size=0.8)
            + p9.facet_wrap("panel", ncol=3)
            + p9.theme(panel_spacing_x=0.025)
            + axes.labels()
        )
        if len(people["knots"]):
            plot += p9.geom_vline(
                p9.aes(xintercept="mean"), rows("knots"), linetype="dashed", colour="#777777"
            )
        return plot

    caption = "Some children's measurements, fitted curves with 95% bands, and mean knots (dashed)."
    return Figure(build, caption, shows_people=True, size=(7.5, 5.0))


def between_clusters(pairs: pd.DataFrame, clusters: pd.DataFrame) -> Figure:
    def build() -> "ggplot":
        import plotnine as p9

        numbers = list(clusters["cluster"])
        rows = pairs[pairs["cluster"].isin(numbers) & pairs["other"].isin(numbers)]
        rows = rows.assign(
            cluster=pd.Categorical(rows["cluster"], numbers),
            other=pd.Categorical(rows["other"], numbers[::-1]),
            ink=np.where(rows["probability"] > 0.5, "white", "black"),
        )
        return (
            p9.ggplot(rows, p9.aes("cluster", "other"))
            + p9.geom_tile(p9.aes(fill="probability"), colour="#CCCCCC", show_legend=False)
            + p9.geom_text(p9.aes(label="probability", colour="ink"), format_string="{:.2f}", size=10)
            + probability_fill()
            + p9.scale_colour_identity()
            + p9.labs(x="Cluster", y="Cluster")
            + p9.theme(panel_grid=p9.element_blank())
        )

    caption = (
        "The chance that two children from these reported clusters belong to one cluster. "
        "Distinct clusters are dark on the diagonal and pale elsewhere."
    )
    return Figure(build, caption, size=(7.0, 3.6))


def between_children(matrix: np.ndarray, order: pd.DataFrame) -> Figure:
    def build() -> "ggplot":
        import plotnine as p9

        ranked = order.sort_values(["cluster", "certainty"], ascending=[True, False])
        ranked = ranked.iloc[evenly_spaced(len(ranked), MOST_HEAT_MAP_CHILDREN)]
        row, column = np.indices((len(ranked), len(ranked))).reshape(2, -1)
        cells = pd.DataFrame({"x": column, "y": -row, "p": matrix[ranked.index[row], ranked.index[column]]})
        places = pd.Series(np.arange(len(ranked))).groupby(ranked["cluster"].to_numpy()).agg(["mean", "size"])
        places = places[places["size"] >= 0.02 * len(ranked)]
        names = list(map(str, places.index))
        return (
            p9.ggplot(cells, p9.aes("x", "y", fill="p"))
            + p9.geom_raster(interpolation="nearest")
            + probability_fill()
            + p9.scale_x_continuous(breaks=list(places["mean"]), labels=names, expand=(0, 0))
            + p9.scale_y_continuous(breaks=list(-places["mean"]), labels=names, expand=(0, 0))
            + p9.coord_fixed()
            + p9.labs(x="Children, by cluster and certainty", y="")
            + p9.theme(legend_position="right", panel_grid=p9.element_blank())
        )

    caption = (
        f"The chance that two children belong to one cluster, for up to {MOST_HEAT_MAP_CHILDREN} children."
    )
    return Figure(build, caption, shows_people=True, size=(7.0, 5.0))


def cluster_count(counts: pd.DataFrame) -> Figure:
    def build() -> "ggplot":
        import plotnine as p9

        numbers = range(max(1, counts["clusters"].min() - 1), counts["clusters"].max() + 2)
        return (
            p9.ggplot(counts, p9.aes("clusters", "probability"))
            + p9.geom_col(fill=PALETTE[0], width=0.8)
            + p9.scale_x_continuous(breaks=list(numbers[:: 1 + len(numbers) // 20]))
            + p9.expand_limits(x=[numbers[0], numbers[-1]])
            + p9.labs(x="Number of clusters", y="Probability")
        )

    return Figure(
        build, "The posterior of the number of clusters, counting even those of one child.", size=(7.0, 2.6)
    )
