"""Bringing a run.json from an earlier format up to date as it is read. The files stay as they are."""

from typing import Any

type Manifest = dict[str, Any]


def _from_1(manifest: Manifest) -> None:
    """The continuous forecast model skewed weight itself, and not BMI."""
    if manifest.get("kind") == "forecast" and manifest["info"]["model"] == "continuous":
        manifest["info"]["settings"]["height_power"] = 0


STEPS = [_from_1]
FORMAT_VERSION = len(STEPS) + 1


def upgraded(manifest: Manifest) -> Manifest:
    for step in STEPS[int(manifest["format_version"]) - 1 :]:
        step(manifest)
    return manifest | {"format_version": FORMAT_VERSION}
