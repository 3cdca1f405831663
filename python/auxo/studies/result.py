"""What the studies' results share: every replicate is accounted for."""

from dataclasses import replace
from typing import Any, Self

import pandas as pd

from auxo.result import Result
from auxo.studies.replicates import ERROR, SOUND, UNSOUND, Replicates, Run

# Beyond this share of a scenario's replicates, the failures could change what the study concludes.
MOST_FAILED = 0.1
REPORTED_FAILURES = 30


class Study(Result):
    """`tables` has the study's own, then `failures` and `replicates`."""

    @classmethod
    def of(cls, run: Run, found: Replicates, info: dict[str, Any]) -> Self:
        status = found.status
        failures = status[status["status"] != SOUND].reset_index(drop=True)
        result = cls(
            info={"replicates": run.replicates, "seed": run.seed, "scenarios": status["scenario"].nunique()}
            | info,
            tables={"failures": failures, "replicates": found.rows},
        )
        for scenario, own in failures.groupby("scenario", sort=False):
            counts = own["status"].value_counts()
            text = (
                f"{scenario}: of {run.replicates} replicates, {counts.get(ERROR, 0)} gave no answer and "
                f"{counts.get(UNSOUND, 0)} failed their diagnostics. The reasons are in failures.csv."
            )
            (result.problems if len(own) > MOST_FAILED * run.replicates else result.notes).append(text)
        return result

    def with_tables(self, **tables: pd.DataFrame) -> Self:
        return replace(self, tables=tables | self.tables)

    @property
    def failures(self) -> pd.DataFrame:
        return self.tables["failures"]

    def failed(self, scenario: str) -> int:
        return int((self.failures["scenario"] == scenario).sum())

    def rows_of(self, scenario: str) -> pd.DataFrame:
        return self.tables["replicates"][self.tables["replicates"]["scenario"] == scenario]

    def main_tables(self) -> dict[str, pd.DataFrame]:
        raise NotImplementedError

    def printed_tables(self) -> list[pd.DataFrame]:
        return list(self.main_tables().values())

    def report_tables(self) -> dict[str, pd.DataFrame]:
        if not len(self.failures):
            return self.main_tables()
        more = f" (the first {REPORTED_FAILURES})" if len(self.failures) > REPORTED_FAILURES else ""
        return self.main_tables() | {f"Failed replicates{more}": self.failures.head(REPORTED_FAILURES)}

    def account(self) -> str:
        total = self.info["replicates"] * self.info["scenarios"]
        return f"Of {total:,} replicates, {len(self.failures):,} failed."


def percent(share: float) -> str:
    return f"{share:.0%}"
