"""A clustering in words."""

import json

import pandas as pd

from auxo.clusters import plots
from auxo.clusters.outcome import Outcome, Scale
from auxo.clusters.profiles import withheld_profiles
from auxo.display import for_display, listed, number
from auxo.figures import Figure, trace_plot
from auxo.lms.sexes import sexes_in_words
from auxo.output.disclosure import Rule
from auxo.result import Masks, Result

# A cluster is firm when its stability reaches this, and a partition when its expected ARI does.
FIRM = 0.75
SCALE_FILE = "people/scale.json"


def named(clusters: pd.Series) -> str:
    return f"cluster{'s' * (len(clusters) > 1)} {listed([str(cluster) for cluster in clusters])}"


class ClusterResult(Result):
    kind = "clusters"
    along_age = ("cluster_curves",)

    def title(self) -> str:
        return f"Growth clusters of {self.outcome_name}"

    @property
    def outcome_name(self) -> str:
        outcome = Outcome(**self.info["outcome"])
        return f"{outcome.column} z-score" if outcome.sex else outcome.column

    @property
    def scale(self) -> Scale:
        """The sampler's. Its ends are two children's ages, so `info` has them rounded."""
        return Scale(
            **(json.loads(self.files[SCALE_FILE]) if SCALE_FILE in self.files else self.info["scale"])
        )

    @property
    def age_unit(self) -> str:
        return self.info["selection"]["age_unit"]

    @property
    def shown_clusters(self) -> pd.DataFrame:
        """The clusters large enough to describe without showing individuals."""
        clusters = self.tables["cluster_summary"]
        return clusters[~Rule().too_few(clusters["children"])]

    def withheld_cells(self, rule: Rule) -> Masks:
        clusters = self.tables["cluster_summary"]
        small = clusters["cluster"][rule.too_few(clusters["children"])]
        masks = super().withheld_cells(rule) | {
            name: table.filter(["cluster", "other"]).isin(list(small)).any(axis=1)
            for name, table in self.tables.items()
            if "cluster" in table
        }
        if "profiles" in self.tables:
            masks["profiles"] = withheld_profiles(self.tables["profiles"], list(map(str, small)), rule)
        return masks

    def findings(self) -> list[str]:
        lines = [self._sizes(), self._firmness(), *self._courses(), self._count()]
        if "sexes" in self.tables:
            lines = [sexes_in_words(self.tables["sexes"]), *lines, self.info["z_scores"]]
        return [line for line in lines if line]

    def _sizes(self) -> str:
        everyone, shown = self.info["rows"]["people"], self.shown_clusters["children"]
        least = self.rule.min_people if "withheld" in self.info else Rule().min_people
        if list(shown) == [everyone]:
            return f"The {everyone:,} children form one cluster, with no distinct patterns of growth."
        if shown.empty:
            return f"The {everyone:,} children form no cluster of {least} or more."
        counted = "one cluster" if len(shown) == 1 else f"{len(shown)} clusters"
        line = f"The {everyone:,} children form {counted}, of {listed([f'{size:,}' for size in shown])}"
        rest = everyone - shown.sum()
        return f"{line}, leaving {rest:,} alone or in groups of under {least}." if rest else f"{line}."

    def _firmness(self) -> str:
        shown, ari = self.shown_clusters, self.info["expected_ari"]
        firm, loose = shown["cluster"][shown["firm"]], shown["cluster"][~shown["firm"]]
        verdict = (
            "The data support this partition well"
            if ari >= FIRM
            else "The data leave this partition uncertain"
        )
        line = f"{verdict}: its expected adjusted Rand index is {ari:.2f}, where 1 is certain."
        if list(shown["children"]) in ([], [self.info["rows"]["people"]]):
            return line
        if loose.empty:
            return f"{line} Every cluster shown is firm."
        if firm.empty:
            return f"{line} No cluster is firm, so do not read them as distinct types of children."
        return (
            f"{line} Firm: {named(firm)}. Not firm, with members that often belong elsewhere: {named(loose)}."
        )

    def _courses(self) -> list[str]:
        lines = []
        for cluster, curve in list(self.tables["cluster_curves"].groupby("cluster"))[: plots.MOST_CLUSTERS]:
            points = curve.iloc[[0, len(curve) // 2, -1]]
            start, middle, end = (number(*point) for point in points[["mean", "sd"]].to_numpy())
            ages = [number(age, Scale(**self.info["scale"]).span / 2) for age in points["age"]]
            lines.append(
                f"Cluster {cluster}: mean {self.outcome_name} is {start} at {ages[0]} {self.age_unit}, "
                f"{middle} at {ages[1]} and {end} at {ages[2]}."
            )
        return lines

    def _count(self) -> str:
        counts = self.tables["cluster_count"].set_index("clusters")["probability"]
        row = self.summary.set_index("parameter").loc["clusters"]
        return (
            f"Counting even the smallest, the likeliest number of clusters is {counts.idxmax()} "
            f"(probability {counts.max():.2f}; 95% interval {row['lower']:.0f} to {row['upper']:.0f})."
        )

    def methods(self) -> str:
        info, priors, scale = self.info, self.info["priors"], Scale(**self.info["scale"])
        knots = info["knots"]
        if not knots:
            curve = "a straight line"
        elif info["fixed_knots"]:
            curve = f"a broken stick with {knots} evenly spaced knots"
        else:
            curve = (
                f"a broken stick with {knots} knots of the child's own, one in each equal part of the span, "
                "with a prior proportional to the product of the segments' lengths"
            )
        if info["outcome"]["z_score"]:
            scaling = info.get("z_scores", "Any z-score beyond ±6 was excluded.")
        else:
            scaling = f"The outcome, less its linear trend, was divided by its SD for age, {scale.unit:.3g}."
        tempering = " and simulated tempering" if info["tempered"] else ""
        return (
            f"Following Chin et al. (2019), each child's {self.outcome_name} was {curve}, plus normal noise. "
            "The range of ages was scaled to run from "
            f"0 to 1. {scaling} Levels at the first age were normal, with a normal(0, variance "
            f"{priors['level_variance']:g}) prior on their mean and half-Cauchy({priors['sd_scale']:g}) "
            "priors on their SD and the noise SD. Slopes followed a Dirichlet process mixture of normals "
            "with no limit on the number of clusters: covariance inverse-Wishart(identity, "
            f"{knots + 1 + priors['extra_freedom']:g}), mean normal(0, covariance / "
            f"{priors['mean_weight']:g}), concentration gamma({priors['concentration_shape']:g}, rate "
            f"{priors['concentration_rate']:g}). {info['chains']} chains of a collapsed Gibbs sampler with "
            f"split-merge moves{tempering} ran from different starts for up to {info['sweeps']:,} sweeps. "
            "The reported partition maximises the posterior expected adjusted Rand index. A cluster's "
            "stability is the posterior mean of its Jaccard overlap with the most similar cluster of each "
            f"draw, and it is called firm from {FIRM}."
        )

    def report_tables(self) -> dict[str, pd.DataFrame]:
        tables = {
            "Clusters": self.shown_clusters,
            f"Mean slope of each segment, per {self.age_unit.removesuffix('s')}": self.tables[
                "cluster_slopes"
            ],
            "Mean age at each knot": self.tables["cluster_knots"].iloc[
                : 0 if self.info["fixed_knots"] else None
            ],
            "Who is in each cluster": self._wide_profiles(),
            "Population parameters": self.summary,
            "Each chain's co-clustering against the other chains'": self.tables["chain_agreement"],
        }
        return {heading: table for heading, table in tables.items() if len(table)}

    def printed_tables(self) -> list[pd.DataFrame]:
        return [self.shown_clusters, self._wide_profiles(), self.summary]

    def _wide_profiles(self) -> pd.DataFrame:
        if "profiles" not in self.tables or self.tables["profiles"].empty:
            return pd.DataFrame()
        rows = self.tables["profiles"].astype({"children": "Int64"})
        text, is_number = for_display(rows), rows["level"].isna()
        counts = text["children"] + rows["share"].map(lambda share: f" ({share:.0%})" if share >= 0 else "")
        means = (text["mean"] + " (" + text["sd"] + ")").where(rows["mean"].notna(), "")
        cells = rows.assign(level=rows["level"].fillna("mean (SD)"), cell=means.where(is_number, counts))
        cells["cell"] = cells["cell"].mask(rows["children"].isna(), "withheld")
        wide = cells.pivot_table("cell", ["column", "level"], "cluster", aggfunc="first", sort=False)
        return wide.rename_axis(columns=None).reset_index()

    def figures(self) -> dict[str, Figure]:
        axes = plots.Axes(f"Age ({self.age_unit})", self.outcome_name)
        shown = self.shown_clusters.head(plots.MOST_CLUSTERS)
        figures = {}
        if len(shown):
            figures["curves"] = plots.mean_curves(self.tables["cluster_curves"], shown, axes)
        if len(shown) > 1:
            figures["co_clustering"] = plots.between_clusters(self.tables["co_clustering"], shown)
        figures["cluster_count"] = plots.cluster_count(self.tables["cluster_count"])
        traced = ["clusters", "chance_together", "sd_level", "sigma"]
        figures["traces"] = trace_plot({name: self.draws[name] for name in traced})
        if self.people:
            if len(shown):
                curves = self.tables["cluster_curves"]
                figures["trajectories"] = plots.trajectories(self.people["examples"], curves, shown, axes)
            figures["children"] = plots.children(self.people, axes)
            order, matrix = self.people["co_clustering_order"], self.people_arrays["co_clustering"]
            figures["co_clustering_children"] = plots.between_children(matrix, order)
        return figures
