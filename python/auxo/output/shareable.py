"""The copy of a result from which everything outside people/ is written."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from auxo.output.census import Levels
from auxo.output.disclosure import Rule
from auxo.output.manifest import PEOPLE

if TYPE_CHECKING:
    from auxo.result import Result

WHOLE = "whole"  # the folder, in people/, of a result from which something was withheld
UNSAID = "One that concerns too few people is withheld."
AGE_EXTREMES = {"first_age", "last_age", "youngest", "oldest"}
# What was withheld, besides single files.
EVERYTHING, LEVELS, AGES = "everything", "small groups, levels or strata", "the farthest ages"


@dataclass(frozen=True)
class Shared:
    result: "Result"
    withheld: list[str]

    @property
    def lacks_an_answer(self) -> bool:
        """Whether so much is gone that the whole result needs figures and a report of its own."""
        return bool({EVERYTHING, LEVELS, AGES} & set(self.withheld))

    def notice(self, rule: Rule) -> str:
        files = [name for name in self.withheld if name not in (EVERYTHING, LEVELS, AGES)]
        parts = [name for name in self.withheld if name not in files]
        parts += [f"some or all of {', '.join(files)}"] * bool(files)
        return (
            f"Whatever rests on fewer than {rule.min_people} people, or would reveal as much by subtraction, "
            f"is withheld: {'; '.join(parts)}. The whole result is in {PEOPLE}/{WHOLE}/."
        )


def shareable(result: "Result", rule: Rule) -> Shared:
    """The result without its people, and without whatever the rule withholds."""
    small = result.small_parts(rule)
    if rule.too_few(result.fewest_people()) or 0 < len(small) == len(result.parts):
        return _finished(result.withheld_whole(), [EVERYTHING], rule)
    census = result.census
    rare, ages = census.rare_levels(rule), census.reached_ages(rule)
    parts = {name: shareable(part, rule) for name, part in result.parts.items() if name not in small}
    masks = result.withheld_cells(rule)
    tables = {name: _masked(table, masks.get(name)) for name, table in result.tables.items()}
    tables |= {name: _between(tables[name], ages) for name in result.along_age if name in tables}
    labels = [*small, *_rare_labels(result, rule)]
    copy = replace(
        result,
        info=_clipped(result.info, ages),
        tables={name: _without_levels(table, rare) for name, table in tables.items()},
        people={},
        people_arrays={},
        # Stan's arrays and inputs hold every level by position.
        draws={n: v for n, v in result.draws.items() if not rare or (v.ndim == 2 and not _names(n, rare))},
        files={
            name: text
            for name, text in result.files.items()
            if not name.startswith(f"{PEOPLE}/") and (not rare or name.endswith(".stan"))
        },
        problems=_without_labels(result.problems, labels),
        notes=_without_labels(result.notes, labels),
        parts={name: part.result for name, part in parts.items()},
    ).narrowed(rare, ages)

    hides_levels = small or (rare and result.draws) or UNSAID in (*copy.notes, *copy.problems)
    hides_ages = np.isfinite(ages).any() and (result.along_age or copy.info != result.info)
    withheld = [LEVELS] * bool(hides_levels) + [AGES] * bool(hides_ages)
    withheld += [LEVELS if what == EVERYTHING else what for part in parts.values() for what in part.withheld]
    return _finished(copy, list(dict.fromkeys([*withheld, *_lessened_files(result, copy)])), rule)


def _lessened_files(whole: "Result", copy: "Result") -> Iterator[str]:
    for name, table in whole.tables.items():
        if name not in copy.tables or copy.tables[name].count().sum() < table.count().sum():
            yield f"{name}.csv"
    if len(copy.draws) < len(whole.draws):
        yield "draws.nc"
    yield from (name for name in whole.files if name not in copy.files and not name.startswith(f"{PEOPLE}/"))


def _finished(copy: "Result", withheld: list[str], rule: Rule) -> Shared:
    shared = Shared(copy, withheld)
    if withheld:
        copy.info = copy.info | {"withheld": shared.notice(rule)}
        copy.notes = [*copy.notes, shared.notice(rule)]
    return shared


def _masked(table: pd.DataFrame, mask: pd.Series | pd.DataFrame | None) -> pd.DataFrame:
    """Without the rows that are withheld whole, and with other withheld cells empty."""
    if mask is None or not mask.to_numpy().any():
        return table
    if isinstance(mask, pd.Series):
        return table[~mask].reset_index(drop=True)
    kept = ~mask.all(axis=1)
    return table[kept].mask(mask[kept]).reset_index(drop=True)


def _between(table: pd.DataFrame, ages: tuple[float, float]) -> pd.DataFrame:
    return _masked(table, (table["age"] < ages[0]) | (table["age"] > ages[1]))


def _clipped(info: dict[str, Any], ages: tuple[float, float]) -> dict[str, Any]:
    def clipped(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return _clipped(value, ages)
        return min(max(value, ages[0]), ages[1]) if name in AGE_EXTREMES else value

    return {name: clipped(name, value) for name, value in info.items()}


def _rare_labels(result: "Result", rule: Rule) -> Iterator[str]:
    for labels in result.census.rare_levels(rule).values():
        yield from labels
    for part in result.parts.values():
        yield from _rare_labels(part, rule)


def _names(text: str, rare: Levels) -> bool:
    """Whether a parameter, such as slope_diff[group=rare], belongs to one of these levels."""
    return any(
        re.search(rf"(^|[\[,;]){re.escape(f'{column}={label}')}([\],;]|$)", text)
        for column, labels in rare.items()
        for label in labels
    )


def _without_levels(table: pd.DataFrame, rare: Levels) -> pd.DataFrame:
    if not rare or table.empty:
        return table
    return _masked(table, table.map(lambda cell: isinstance(cell, str) and _names(cell, rare)).any(axis=1))


def _without_labels(lines: list[str], labels: list[str]) -> list[str]:
    if not labels:
        return lines
    as_a_word = re.compile(rf"(?<![\w.])({'|'.join(map(re.escape, labels))})(?!\w|\.\d)")
    return list(dict.fromkeys(UNSAID if as_a_word.search(line) else line for line in lines))
