"""Bayesian growth trajectories: where groups diverge, forecasts of height and weight, growth clusters."""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

# Imported on first use, so that `auxo --help` does not wait for the numerical libraries.
_HOME_OF = {
    "diverge": "auxo.divergence",
    "compare": "auxo.divergence",
    "cluster": "auxo.clusters",
    "classify": "auxo.clusters",
    "inspect": "auxo.inspection",
    "export": "auxo.exporting",
    "load": "auxo.result",
    "AuxoError": "auxo.errors",
    "InputError": "auxo.errors",
}
_MODULES = {"forecast": "auxo.forecast", "study": "auxo.studies"}
__all__ = [*_MODULES, *_HOME_OF]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(_MODULES[name])
    if name in _HOME_OF:
        return getattr(import_module(_HOME_OF[name]), name)
    raise AttributeError(f"module 'auxo' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
