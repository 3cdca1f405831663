"""Bringing a result of an earlier format up to date as it is read. The files on disk stay as they are."""

import json
from typing import Any

import pandas as pd

from auxo.output.stan_files import DATA

UNCHECKED = "This fit is from before auxo checked broken lines against the data. Fit it again to check it."

type Manifest = dict[str, Any]
type Tables = dict[str, pd.DataFrame]


def _from_1(manifest: Manifest, files: dict[str, str], tables: Tables) -> None:
    """The continuous forecast model skewed weight itself, and not BMI."""
    if manifest["kind"] == "forecast" and manifest["info"]["model"] == "continuous":
        manifest["info"]["settings"]["height_power"] = 0
        if DATA in files:
            files[DATA] = json.dumps(json.loads(files[DATA]) | {"height_power": 0})


def _from_2(manifest: Manifest, files: dict[str, str], tables: Tables) -> None:
    """A divergence fit was a broken line that nothing checked, with at most one cohort column."""
    info = manifest["info"]
    if "comparison" in tables:
        tables["comparison"]["contradicted"] = False
    if (answers := tables.get("divergence")) is not None:
        claims = answers["lower"].lt(answers["upper"]).map({True: "parting", False: "apart"})
        answers["model"] = pd.Series(info.get("model"), answers.index, dtype="str")
        answers["pattern"] = claims.where(answers["age"].notna(), "undecided").astype("str")
    if manifest["kind"] != "divergence":
        return
    cohort, cohorts = info["options"]["cohort"], info["coding"].pop("cohorts")
    info["options"]["cohort"] = [cohort] if cohort else []
    info["coding"]["levels"] = {cohort: cohorts} if cohort else {}
    info["coding"]["scaling"] |= {f"{cohort}={level}": [0.0, 1.0] for level in cohorts[1:]}
    no_text = pd.Series(dtype="str")
    tables["pattern"] = tables["divergence"].assign(borderline_with=no_text, closes_at=float("nan"))
    ages = dict.fromkeys(["first_age", "last_age", "peak_age", "crossed_at"], pd.Series(dtype=float))
    tables["stretches"] = pd.DataFrame(dict.fromkeys(["group", "model", "direction"], no_text) | ages)
    tables["curves"]["observed"] = True
    if "residuals_by_age" in tables:
        tables["residuals_by_age"].insert(0, "group", "all")
    manifest["notes"] = [*manifest["notes"], UNCHECKED]


STEPS = [_from_1, _from_2]
FORMAT_VERSION = len(STEPS) + 1


def upgrade(manifest: Manifest, files: dict[str, str], tables: Tables) -> None:
    for step in STEPS[int(manifest["format_version"]) - 1 :]:
        step(manifest, files, tables)
