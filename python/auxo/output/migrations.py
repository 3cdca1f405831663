"""Bringing a result of an earlier format up to date as it is read. The files on disk stay as they are."""

import json
from typing import Any

import pandas as pd

from auxo.output.stan_files import DATA

type Manifest = dict[str, Any]
type Tables = dict[str, pd.DataFrame]


def _from_1(manifest: Manifest, files: dict[str, str], tables: Tables) -> None:
    """The continuous forecast model skewed weight itself, and not BMI."""
    if manifest["kind"] == "forecast" and manifest["info"]["model"] == "continuous":
        manifest["info"]["settings"]["height_power"] = 0
        if DATA in files:
            files[DATA] = json.dumps(json.loads(files[DATA]) | {"height_power": 0})


STEPS = [_from_1]
FORMAT_VERSION = len(STEPS) + 1


def upgrade(manifest: Manifest, files: dict[str, str], tables: Tables) -> None:
    for step in STEPS[int(manifest["format_version"]) - 1 :]:
        step(manifest, files, tables)
