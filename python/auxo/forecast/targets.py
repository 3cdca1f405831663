"""Reading the children to forecast and their histories, and matching them with a fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from auxo.errors import InputError
from auxo.forecast.ages import DAY, years_of
from auxo.forecast.banded import band_of, is_yearly_visit
from auxo.forecast.covariates import Covariate
from auxo.forecast.measurements import SIZES, Children, Measures, check_visit_counts
from auxo.forecast.result import ForecastFit
from auxo.identity import check_same_spelling
from auxo.result import FitLike, Result, open_strata
from auxo.tables import Table
from auxo.tables.read import TableLike
from auxo.visits import Selection, Visits


@dataclass(frozen=True)
class Fit:
    """A saved fit with or without --by, and how to read new tables in the same way."""

    result: Result
    parts: dict[str, ForecastFit]
    options: dict[str, Any]  # of `Selection` and `Measures`, where they differ from the fit's

    @classmethod
    def open(cls, fit: FitLike, options: dict[str, Any]) -> "Fit":
        result, parts = open_strata(fit, ForecastFit, "forecast fit")
        if unknown := set(options) - {*vars(Selection()), *vars(Measures())} | set(options) & {"by"}:
            raise TypeError(f"Unexpected argument {min(unknown)!r}.")
        return cls(result, parts, {name: value for name, value in options.items() if value is not None})

    @property
    def first(self) -> ForecastFit:
        return next(iter(self.parts.values()))

    @property
    def by(self) -> str | None:
        return self.result.info.get("by")

    @property
    def problems(self) -> list[str]:
        return [f"In the fit: {problem}" for problem in self.result.problems]

    @property
    def named_sizes(self) -> list[str]:
        """The columns that --height and --weight name, which must then exist."""
        return [self.options[size] for size in SIZES if size in self.options]

    def known_ids(self, added: pd.DataFrame | None = None) -> pd.Index:
        """Of the children who have visits in the fit, or among the added rows."""
        tables = [part.people.get("history") for part in self.parts.values()] + [added]
        ids = [rows["id"] for rows in tables if rows is not None]
        return pd.Index(pd.concat(ids).unique() if ids else [], dtype="str")

    def read(self, source: TableLike, columns: Sequence[str] = ()) -> tuple[Table, Selection, Measures]:
        """Columns are named as at the fit, or else plainly id, age, height and weight."""
        selected = {name: value for name, value in self.options.items() if name in vars(Selection())}
        names = self.first.info["measures"] | self.options
        kept = {"keep_suspect": names["keep_suspect"]}
        fitted = Selection(**self.first.info["selection"] | {"by": None} | kept)
        errors = []
        for renamed in (fitted, fitted.for_new_table(id="id", age="age")):
            selection = renamed.for_new_table(**selected)
            try:
                table = selection.read(source, columns, others=True)
            except InputError as error:
                errors.append(error)
                continue
            plain = {size: size for size in SIZES if not table.has(names[size]) and size not in self.options}
            return table, selection, Measures(**{name: (names | plain)[name] for name in vars(Measures())})
        raise errors[0]

    def read_targets(self, source: TableLike, measured: bool = False) -> tuple[Table, Selection, Measures]:
        covariates = [covariate["name"] for covariate in self.first.info["covariates"]]
        return self.read(
            source, [*covariates, *filter(None, [self.by]), *(self.named_sizes if measured else [])]
        )

    def read_history(self, source: TableLike | None) -> tuple[pd.DataFrame | None, Visits | None]:
        if source is None:
            return None, None
        table, selection, measures = self.read(source, self.named_sizes)
        visits = measures.load(table, replace(selection, min_age=None, max_age=None))
        if not selection.keep_suspect:
            check_same_spelling(visits.ids, self.known_ids(), table.source, "the fit")
        rows = measures.rows(visits)
        usable = np.any([usable_history(part, rows) for part in self.parts.values()], axis=0)
        # Unlike a fit, a forecast can go on with no history at all.
        return rows[usable], replace(
            visits, excluded=visits.excluded_with(~usable, _why_unusable(self.first))
        )


def _why_unusable(part: ForecastFit) -> str:
    if "bands" in part.info:
        return "outside the bands, or not that year's visit nearest the birthday"
    return "outside the fitted ages"


def usable_history(part: ForecastFit, rows: pd.DataFrame) -> np.ndarray:
    if "bands" in part.info:
        return (band_of(rows["years"], part.info["bands"]) >= 0) & is_yearly_visit(rows)
    return within(rows["years"], part.info["reach"])


def within(years: pd.Series, spans: Sequence[Sequence[float]], slack: float = 0) -> np.ndarray:
    return np.any([years.between(first - slack, last + slack) for first, last in spans], axis=0)


@dataclass(frozen=True)
class Cases:
    """The targets that belong to one stratum of a fit, child by child."""

    stratum: str
    part: ForecastFit
    positions: np.ndarray  # in the target table
    children: Children
    ids: np.ndarray  # of the children

    @property
    def has_history(self) -> np.ndarray:
        """For each target. In the banded model, a later band says nothing about an earlier one."""
        first_visit = np.full(len(self.children), np.inf)
        np.minimum.at(first_visit, self.children.visit_child, self.children.visits[:, 0])
        starts = np.array(self.part.info["settings"].get("band_start", [0]))
        ends = np.append(starts[1:], np.inf)
        return (
            first_visit[self.children.target_child]
            < ends[np.searchsorted(ends, self.children.target_years, "right")]
        )

    def forgetting(self) -> "Cases":
        """Without any history, for Pred-P."""
        return replace(
            self, children=replace(self.children, visit_child=np.empty(0, dtype=int), visits=np.empty((0, 3)))
        )


def match(
    fit: Fit, table: Table, visits: Visits, history: pd.DataFrame | None
) -> tuple[pd.DataFrame, list[Cases]]:
    """The targets in the table's order (id, age, years, extrapolated), and their cases."""
    targets = pd.DataFrame({"id": visits.id, "age": visits.age, "years": years_of(visits)}).sort_index()
    check_visit_counts(targets["id"], table.source, "target ages")
    if not visits.selection.keep_suspect:
        check_same_spelling(visits.ids, fit.known_ids(history), table.source, "the fit or the history")
    levels = pd.Series("", index=targets.index)
    if fit.by:
        levels = Covariate(fit.by, list(fit.parts), []).read(table, targets.index)
    extrapolated, cases = np.zeros(len(targets), dtype=bool), []
    for level, part in fit.parts.items():
        if not len(positions := np.flatnonzero(levels == level)):
            continue
        own = targets.iloc[positions]
        _check_reach(part, own, visits)
        extrapolated[positions] = ~within(own["years"], part.info["spans"], slack=DAY / 2)
        covariates = [Covariate(**stored) for stored in part.info["covariates"]]
        columns = np.hstack(
            [np.empty((len(own), 0)), *(c.encode(c.read(table, own.index)) for c in covariates)]
        )
        # An id that comes with other covariates is another case, with the same history.
        traits = pd.DataFrame(columns).assign(id=own["id"].array)
        child = traits.groupby(list(traits), sort=False).ngroup().to_numpy()
        order, first = np.argsort(child, kind="stable"), np.unique(child, return_index=True)[1]
        ids = pd.DataFrame({"id": own["id"].array[first], "child": np.arange(len(first))})
        rows = ids.merge(_history_of(part, history), on="id").sort_values(["child", "years"], kind="stable")
        children = Children(
            columns[first],
            rows["child"].to_numpy(),
            rows[["years", *SIZES]].to_numpy(dtype=float),
            child[order],
            own["years"].to_numpy()[order],
        )
        cases.append(Cases(level, part, positions[order], children, ids["id"].to_numpy()))
    return targets.assign(extrapolated=extrapolated), cases


def _check_reach(part: ForecastFit, targets: pd.DataFrame, visits: Visits) -> None:
    beyond = targets[~within(targets["years"], part.info["reach"])]
    if len(beyond):
        per_year, unit = visits.selection.units_per_year, visits.selection.age_unit

        def described(spans: Sequence[Sequence[float]]) -> str:
            joined = [edge for span in spans for edge in span]
            gaps = [at for at in range(1, len(joined) - 1, 2) if joined[at] < joined[at + 1]]
            edges = [joined[0], *(joined[at + step] for at in gaps for step in (0, 1)), joined[-1]]
            return " and ".join(
                f"{a * per_year:.4g} to {b * per_year:.4g}"
                for a, b in zip(edges[::2], edges[1::2], strict=True)
            )

        others = f" (and {len(beyond) - 1:,} more)" if len(beyond) > 1 else ""
        raise InputError(
            f"{visits.source}, row {beyond.index[0]}{others}: age {beyond['age'].iloc[0]:g} is outside "
            f"the fitted ages, {described(part.info['spans'])} {unit}. "
            f"Forecasts reach from {described(part.info['reach'])}."
        )


def _history_of(part: ForecastFit, added: pd.DataFrame | None) -> pd.DataFrame:
    """The fit's rows and the added ones. Where both have a child's age, the added rows hold."""
    fitted = part.people.get("history")
    if added is None:
        return (
            fitted
            if fitted is not None
            else pd.DataFrame(columns=["id", "years", *SIZES]).astype({"id": "str"})
        )
    rows = added
    if fitted is not None:
        rows = pd.concat([fitted[~is_among(fitted, added)], added], ignore_index=True)
    rows = rows[usable_history(part, rows)]
    check_visit_counts(rows["id"], "--history")
    return rows


def is_among(rows: pd.DataFrame, others: pd.DataFrame) -> np.ndarray:
    """Whether each row is a visit in `others`: the same day, or the same values at nearly that age."""
    left = rows[["id", "years", *SIZES]].assign(position=np.arange(len(rows))).sort_values("years")
    right = others[["id", "years", *SIZES]].assign(years_there=others["years"]).sort_values("years")
    pairs = pd.merge_asof(left, right, on="years", by="id", direction="nearest", suffixes=("", "_there"))
    gap = (pairs["years"] - pairs["years_there"]).abs()
    alike = np.all(
        [np.isclose(pairs[size], pairs[f"{size}_there"], equal_nan=True) for size in SIZES], axis=0
    )
    return ((gap < DAY / 2) | ((gap <= 0.05) & alike)).to_numpy()[np.argsort(pairs["position"])]
