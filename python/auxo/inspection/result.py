"""The words and figures of `auxo inspect`."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from auxo.display import number
from auxo.figures import PALETTE, Figure, escaped_levels
from auxo.inspection.review import EXCLUDED, IF_USED, LOOK
from auxo.result import Result

if TYPE_CHECKING:
    import plotnine

PRINTED_SUSPECTS = 10


class Inspection(Result):
    kind = "inspection"

    def title(self) -> str:
        return "Description of the data"

    def findings(self) -> list[str]:
        rows, ages, counts = self.info["rows"], self.info["ages"], self.tables["visits_per_person"]
        visits = np.repeat(counts["visits"], counts["people"])
        each = self.info.get("visits") or {"median": np.median(visits), "once": (visits == 1).sum()}
        span = f", from {visits.min()} to {visits.max()}" if len(visits) == rows["people"] else ""
        return [
            f"{rows['people']:,} people have {rows['used']:,} visits, at {ages['distinct']:,} ages "
            f"from {number(ages['youngest'])} to {number(ages['oldest'])} "
            f"{self.info['selection']['age_unit']}.",
            f"Visits per person: median {each['median']:g}{span}. "
            f"People with one visit: {each['once']:,}. Fits keep them.",
            *self._screen_findings(),
        ]

    def _screen_findings(self) -> list[str]:
        counts = self.tables["suspect_counts"]
        if counts.empty:
            return ["No value looks suspect."]
        verdicts = counts["rows"].groupby(counts.get("verdict", pd.Series(LOOK, counts.index))).sum()
        fit = "A fit" + (f" of {' and '.join(self.info['screened'])}" if self.info.get("screened") else "")
        sentences = {
            EXCLUDED: f"Values that cannot be measurements: {{}}. {fit} excludes their rows.",
            IF_USED: "Such values in other columns: {}. A fit excludes their rows if it uses that column.",
            LOOK: "Worth a look, but kept: {}.",
        }
        said = [
            text.replace("{}", f"{verdicts[key]:,}", 1) for key, text in sentences.items() if key in verdicts
        ]
        return [*said, "No value was changed; check them against the source."]

    def methods(self) -> str:
        sizes = (
            " The rules for children's heights and weights applied too." if self.info.get("as_sizes") else ""
        )
        return (
            "Each value was compared with the person's other visits and with the cohort at that age, "
            f"by the screen that every fit uses.{sizes} The description leaves out the excluded rows. "
            "Each level is followed by its number of people; those of fewer than five are not named."
        )

    def report_tables(self) -> dict[str, pd.DataFrame]:
        tables = {"Columns": self.tables["columns"], "Suspect values": self.tables["suspect_counts"]}
        return {title: table for title, table in tables.items() if len(table)}

    def printed_tables(self) -> list[pd.DataFrame]:
        lines = self.people.get("suspect", pd.DataFrame())
        lines = lines.sort_values("verdict", kind="stable") if "verdict" in lines else lines
        return [*self.report_tables().values(), lines.head(PRINTED_SUSPECTS).astype("str").fillna("")]

    def figures(self) -> dict[str, Figure]:
        figures = {}
        if len(percentiles := self._shown_percentiles()):
            caption = "The median by age, with a band from the 10th to the 90th percentile."
            figures["percentiles"] = Figure(self._percentiles, caption, size=_size(percentiles))
        if len(lines := self.people.get("trajectories", pd.DataFrame())):
            caption = "The trajectories of up to 100 people, chosen at random."
            figures["trajectories"] = Figure(self._trajectories, caption, True, _size(lines))
        if len(self.tables["visits_per_person"]):
            figures["visits"] = Figure(self._visits, "People by their number of visits.", size=(7, 2.8))
        return figures

    def _shown_percentiles(self) -> pd.DataFrame:
        """The band closes on the median where its edges are withheld."""
        rows = self.tables.get("percentiles", pd.DataFrame(columns=["p10", "median", "p90"]))
        return rows.fillna({"p10": rows["median"], "p90": rows["median"]}).dropna(subset="median")

    def _percentiles(self) -> "plotnine.ggplot":
        import plotnine as p9

        return (
            self._by_age(self._shown_percentiles(), "median")
            + p9.geom_ribbon(p9.aes(ymin="p10", ymax="p90"), fill=PALETTE[0], alpha=0.2)
            + p9.geom_line(colour=PALETTE[0], size=0.8)
        )

    def _trajectories(self) -> "plotnine.ggplot":
        import plotnine as p9

        return (
            self._by_age(self.people["trajectories"], "value")
            + p9.geom_line(p9.aes(group="id"), colour=PALETTE[0], alpha=0.35, size=0.3)
            + p9.geom_point(colour=PALETTE[0], alpha=0.35, size=0.6, stroke=0)
        )

    def _by_age(self, table: pd.DataFrame, y: str) -> "plotnine.ggplot":
        import plotnine as p9

        return (
            p9.ggplot(table.assign(column=escaped_levels(table["column"])), p9.aes("age", y))
            + p9.facet_wrap("column", ncol=min(2, table["column"].nunique()), scales="free_y")
            + p9.labs(x=f"Age ({self.info['selection']['age_unit']})", y="")
        )

    def _visits(self) -> "plotnine.ggplot":
        import plotnine as p9

        counts = self.tables["visits_per_person"]
        step = max(1, int(np.ptp(counts["visits"])) // 12)
        return (
            p9.ggplot(counts, p9.aes("visits", "people"))
            + p9.geom_col(fill=PALETTE[0], width=0.8)
            + p9.scale_x_continuous(
                breaks=list(range(counts["visits"].min(), counts["visits"].max() + 1, step))
            )
            + p9.labs(x="Visits", y="People")
        )


def _size(panels: pd.DataFrame) -> tuple[float, float]:
    return 7.0, 1.2 + 2.4 * ((panels["column"].nunique() + 1) // 2)
