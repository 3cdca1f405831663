"""What the driver needs to know about a model before it is fitted."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from auxo.cmdstan.draws import Point
from auxo.forecast.measurements import Children
from auxo.sampling.posterior import Monitor
from auxo.visits import Visits

FEWEST_REVISITED = 5


@dataclass(frozen=True)
class Design:
    visits: Visits  # with the model's own exclusions
    history: pd.DataFrame  # the rows that forecasts may use
    children: Children  # those in the likelihood
    settings: dict[str, Any]  # the Stan data that do not depend on the rows
    start: Point
    monitor: Monitor
    info: dict[str, Any]  # for run.json: at least `spans`, the fitted ages, and `reach`, those forecast
    notes: list[str] = field(default_factory=list)


type Designer = Callable[[Visits], Design]
