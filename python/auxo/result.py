"""What every command returns: tables, draws, findings and figures, saved to a folder and loaded back."""

import os
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from auxo.arguments import as_list
from auxo.display import for_display, printable
from auxo.errors import InputError
from auxo.figures import Figure, interval_plot
from auxo.output import store
from auxo.output.census import CENSUS_FILE, Census, Levels
from auxo.output.disclosure import MIN_PEOPLE, Rule, check_min_people
from auxo.output.draws import as_datatree
from auxo.output.folder import OutputFolder
from auxo.output.loading import load
from auxo.output.manifest import COMMAND_OF_KIND
from auxo.progress import log, stage
from auxo.visits import Visits

if TYPE_CHECKING:
    import plotnine
    import xarray

KINDS: dict[str, type["Result"]] = {}
LONGEST_REPORTED_TABLE = 80

type Masks = dict[str, pd.Series | pd.DataFrame]


@dataclass(repr=False, eq=False)
class Result:
    """A family subclasses this with its own `kind`, and keeps all its state in these fields.

    Only `people`, `people_arrays` and the `files` below "people/" may name or describe one person.
    In memory a result is whole. What `save` withholds follows from the census and the methods that read it.
    """

    info: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    people: dict[str, pd.DataFrame] = field(default_factory=dict)
    draws: dict[str, np.ndarray] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    parts: dict[str, "Result"] = field(default_factory=dict)
    sample_stats: dict[str, np.ndarray] = field(default_factory=dict)
    people_arrays: dict[str, np.ndarray] = field(default_factory=dict)

    kind: ClassVar[str] = "result"
    # Whether the parts get figures, and sections in this result's report.
    shows_parts: ClassVar[bool] = False
    # The tables that follow a model along a grid of ages, which end where too few people are left.
    along_age: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            KINDS[cls.kind] = cls

    def title(self) -> str:
        return self.kind.replace("_", " ").replace("-", " ").capitalize()

    def findings(self) -> list[str]:
        """The answer in plain words, most important first."""
        return []

    def warnings(self) -> list[str]:
        """What failed. It stands before any finding."""
        if self.sound:
            return []
        return [self.failure(), *(f"Problem: {problem}" for problem in self.problems)]

    def failure(self) -> str:
        return "This result failed its diagnostics. Do not rely on it as it stands."

    def methods(self) -> str:
        """A paragraph for a paper, with its citations and the priors that were used."""
        return ""

    def figures(self) -> dict[str, Figure]:
        return {}

    def report_tables(self) -> dict[str, pd.DataFrame]:
        """The tables of the report, by heading."""
        short = {
            name: table for name, table in self.tables.items() if 0 < len(table) <= LONGEST_REPORTED_TABLE
        }
        return {name.replace("_", " ").capitalize(): table for name, table in short.items()}

    def printed_tables(self) -> list[pd.DataFrame]:
        """The tables that the terminal shows below the findings."""
        return [self.summary] if "summary" in self.tables else []

    def part_name(self, name: str) -> str:
        """What a part is called in headings and folder names."""
        return name

    @property
    def command(self) -> str:
        """The command that makes such a result, and may replace it."""
        return COMMAND_OF_KIND.get(self.kind, self.kind)

    @property
    def rule(self) -> Rule:
        return Rule(self.info.get("min_people", MIN_PEOPLE))

    @property
    def census(self) -> Census:
        return Census.read(self.files)

    def fewest_people(self) -> int:
        """How many people the result as a whole rests on; 0 if it is about no one."""
        return self.census.fewest or self.info.get("rows", {}).get("people", 0)

    def withheld_cells(self, rule: Rule) -> Masks:
        """By table, the rows or cells that rest on too few.

        A column `people` declares what each row rests on, and people["behind_TABLE"] what each cell does.
        """
        masks: Masks = {}
        for name, table in self.tables.items():
            if (behind := self.people.get(f"behind_{name}")) is not None:
                masks[name] = rule.too_few(behind.reindex(columns=table.columns))
            elif "people" in table:
                masks[name] = rule.cells(table)
        return masks

    def small_parts(self, rule: Rule) -> list[str]:
        """The parts whose very names are withheld."""
        return []

    def narrowed(self, rare: Levels, ages: tuple[float, float]) -> "Result":
        """Called on the shareable copy, to take out what only the family knows of these levels and ages."""
        return self

    def withheld_whole(self) -> "Result":
        return Withheld(
            info={"made_by": self.command, "title": self.title()},
            tables={name: table.iloc[:0] for name, table in self.tables.items()},
            problems=["What failed is withheld with the rest."] * (not self.sound),
        )

    @property
    def summary(self) -> pd.DataFrame:
        return self.tables["summary"]

    @property
    def sound(self) -> bool:
        """Whether every diagnostic passed; `problems` says what did not."""
        return not self.problems

    @property
    def datatree(self) -> "xarray.DataTree":
        """The draws for ArviZ, with a log likelihood where `people_arrays` has "log_lik"."""
        groups = {"posterior": self.draws, "sample_stats": self.sample_stats}
        if "log_lik" in self.people_arrays:
            groups["log_likelihood"] = {"person": self.people_arrays["log_lik"]}
        return as_datatree({title: group for title, group in groups.items() if group})

    def plot(self, name: str) -> "plotnine.ggplot":
        """One of `figures()`, to restyle or save in any format."""
        figures = self.figures()
        if name not in figures:
            raise KeyError(f"There is no figure {name!r}; choose from {', '.join(figures)}.")
        return figures[name].plot()

    def record_visits(self, visits: Visits) -> Self:
        """Keep the account of the rows: people/excluded.csv, and the counts that the report shows."""
        self.info["selection"] = asdict(visits.selection)
        self.files |= Census.of(visits).as_file()
        self._record_rows(Path(visits.source).name, len(visits), visits.ids, visits.excluded)
        return self

    def _record_rows(self, source: str, used: int, ids: pd.Index, excluded: pd.DataFrame) -> None:
        self.people["excluded"] = excluded
        self.info["rows"] = {
            "source": source,
            "supplied": used + len(excluded),
            "used": used,
            "people": len(ids),
            "people_excluded": len(pd.Index(excluded["id"].dropna()).difference(ids, sort=False)),
            "reasons": {reason: int(n) for reason, n in excluded["reason"].value_counts().items()},
        }

    def save(
        self,
        out: str | os.PathLike[str] | None,
        figures: Sequence[str] = ("png",),
        *,
        overwrite: bool = False,
        min_people: int | None = None,
        inputs: Sequence[Path] = (),
    ) -> Self:
        """Write the output folder, with figures in these formats. With `out=None`, write nothing.

        `min_people` sets the disclosure threshold, which the result then keeps. No file of `inputs` is lost.
        """
        check_min_people(min_people)
        if min_people is not None:
            self._set_threshold(int(min_people))
        if out is not None:
            folder = OutputFolder(Path(out).expanduser(), self.command, inputs, overwrite)
            with stage("Writing the results"):
                store.save(self, folder, as_list(figures), self.rule)
        return self

    def _set_threshold(self, min_people: int) -> None:
        uncounted = "rows" in self.info and not self.parts and CENSUS_FILE not in self.files
        if uncounted and min_people > self.rule.min_people:
            raise InputError(
                "--min-people needs the counts that a fit keeps in people/, and this result has none. "
                "Run its command again."
            )
        for part in self.parts.values():
            part._set_threshold(min_people)
        self.info["min_people"] = min_people

    def rows_used(self) -> str:
        if not (rows := self.info.get("rows")):
            return ""
        used = f"Used {rows['used']:,} of {rows['supplied']:,} rows, from {rows['people']:,} people."
        if not rows["reasons"]:
            return used
        reasons = "; ".join(f"{reason}: {n:,}" for reason, n in rows["reasons"].items())
        lost = f" People left with no row: {rows['people_excluded']:,}." if rows["people_excluded"] else ""
        return f"{used} Excluded ({reasons}).{lost}"

    def __repr__(self) -> str:
        def wrapped(lines: list[str], label: str = "") -> str:
            return "\n".join(textwrap.fill(label + line, 100, subsequent_indent="  ") for line in lines)

        blocks = [
            wrapped(self.warnings()),
            wrapped(self.findings()),
            *(for_display(table).to_string(index=False) for table in self.printed_tables() if len(table)),
            wrapped([self.rows_used()]),
            wrapped(self.notes, "Note: "),
        ]
        return printable("\n\n".join(block for block in blocks if block))


KINDS[Result.kind] = Result


class Withheld(Result):
    """What stands outside people/ in place of a result that rests on too few people."""

    kind = "withheld"

    @property
    def command(self) -> str:
        return self.info["made_by"]

    def title(self) -> str:
        return self.info["title"]

    def findings(self) -> list[str]:
        return ["This result rests on too few people to be sent on. Open people/whole/report.html instead."]


type FitLike = Result | str | os.PathLike[str]


def opened(fit: FitLike) -> Result:
    return fit if isinstance(fit, Result) else load(fit)


def open_strata[Part: Result](fit: FitLike, kind: type[Part], command: str) -> tuple[Result, dict[str, Part]]:
    """A result of this command, and its fit of each stratum. Without --by, the one stratum has no name."""
    result = opened(fit)
    parts = {level: part for level, part in (result.parts or {"": result}).items() if isinstance(part, kind)}
    if isinstance(result, Withheld) or any("withheld" in p.info and not p.draws for p in parts.values()):
        raise InputError(
            "The fit's draws rest on too few people, so they were kept in people/, which is gone."
        )
    if not parts:
        raise InputError(f"{'This result' if fit is result else fit} does not come from `auxo {command}`.")
    return result, parts


class Strata(Result):
    """One fit for each level of --by, in `parts`. Their tables are stacked, with a `stratum` column."""

    kind = "strata"
    shows_parts = True

    def title(self) -> str:
        return f"{next(iter(self.parts.values())).title()}, by {self.info['by']}"

    def part_name(self, name: str) -> str:
        return f"{self.info['by']}={name}"

    @property
    def command(self) -> str:
        return next(iter(self.parts.values())).command

    def withheld_cells(self, rule: Rule) -> Masks:
        return {}  # the tables are stacked again from what the strata show

    def small_parts(self, rule: Rule) -> list[str]:
        return [level for level, part in self.parts.items() if rule.too_few(_people_in(part))]

    def narrowed(self, rare: Levels, ages: tuple[float, float]) -> Result:
        info = dict(self.info)
        if sum(map(_people_in, self.parts.values())) < info.get("rows", {}).get("people", 0):
            del info["rows"]  # the totals, less the strata shown, would count the others' visits
        return replace(self, info=info, tables=_stacked({k: part.tables for k, part in self.parts.items()}))

    def findings(self) -> list[str]:
        by = self.info["by"]
        return [f"For {by} {level}: {line}" for level, part in self.parts.items() for line in part.findings()]

    def failure(self) -> str:
        failures = {part.failure() for part in self.parts.values() if not part.sound}
        return failures.pop() if len(failures) == 1 else super().failure()

    def gathered(self, lines_of: Callable[[Result], list[str]]) -> list[str]:
        return [
            f"{self.part_name(name)}: {line}" for name, part in self.parts.items() for line in lines_of(part)
        ]

    def side_by_side(self) -> pd.DataFrame:
        """Each parameter's mean and 95% interval, in a column for each stratum."""
        shown = for_display(self.summary[["parameter", "mean", "sd", "lower", "upper", "stratum"]])
        shown["estimate"] = shown["mean"] + " (" + shown["lower"] + " to " + shown["upper"] + ")"
        wide = shown.pivot(index="parameter", columns="stratum", values="estimate")
        wide = wide.reindex(index=shown["parameter"].unique(), columns=list(self.parts)).fillna("")
        return wide.rename(columns=self.part_name).rename_axis(columns=None).reset_index()

    def report_tables(self) -> dict[str, pd.DataFrame]:
        return {"Strata side by side": self.side_by_side()} if len(self.tables.get("summary", ())) else {}

    def printed_tables(self) -> list[pd.DataFrame]:
        return list(self.report_tables().values())

    def figures(self) -> dict[str, Figure]:
        if not len(self.tables.get("summary", ())):
            return {}
        return {"strata": interval_plot(self.summary, "stratum", self.info["by"])}

    @property
    def datatree(self) -> "xarray.DataTree":
        raise ValueError(f"Each stratum has its own draws: use .parts[{next(iter(self.parts))!r}].datatree.")


def fit_strata(
    visits: Visits,
    fit_one: Callable[[Visits], Result],
    *,
    check: Callable[[Visits], object] | None = None,
    combine: type[Strata] = Strata,
) -> Result:
    """Fit the visits, or each level of --by. `check` sees every stratum before the first fit starts."""
    strata = visits.strata() if visits.selection.by else {"": visits}
    for stratum in strata.values():
        if check:
            check(stratum)
    parts = {}
    for level, stratum in strata.items():
        if level:
            log.info("Stratum %s=%s", visits.selection.by, level)
        parts[level] = part = fit_one(stratum)
        if "rows" not in part.info:
            part.record_visits(stratum)
    if visits.selection.by is None:
        return parts[""]

    result = combine(info={"by": visits.selection.by, "selection": asdict(visits.selection)}, parts=parts)
    result.problems = result.gathered(lambda part: part.problems)
    result.notes = result.gathered(lambda part: part.notes)
    result.tables = _stacked({level: part.tables for level, part in parts.items()})
    result.people = _stacked({level: part.people for level, part in parts.items()})
    excluded = pd.concat([visits.excluded, *(part.people["excluded"] for part in parts.values())])
    excluded = excluded.drop_duplicates("row").sort_values("row", ignore_index=True)
    used = visits.id.drop(excluded["row"], errors="ignore")
    result._record_rows(Path(visits.source).name, len(used), pd.Index(used.unique()), excluded)
    return result


def _people_in(part: Result) -> int:
    return part.info.get("rows", {}).get("people", 0)


def _stacked(tables_of: dict[str, dict[str, pd.DataFrame]]) -> dict[str, pd.DataFrame]:
    stacked = {}
    for name in dict.fromkeys(name for tables in tables_of.values() for name in tables):
        pieces = [tables[name].assign(stratum=level) for level, tables in tables_of.items() if name in tables]
        stacked[name] = pd.concat(pieces, ignore_index=True)
    return stacked
