"""Small valid inputs for the forecast programs, for `auxo export`."""

from dataclasses import replace
from typing import Any

import numpy as np

from auxo.forecast.banded import DEFAULT_BANDS, design_banded, parse_bands
from auxo.forecast.continuous import design_continuous
from auxo.forecast.measurements import Measures
from auxo.forecast.simulate import simulate_register
from auxo.tables import read_table
from auxo.visits import Selection

TARGET_AGE, TARGETS = 11.0, 5


def example_data() -> dict[str, dict[str, Any]]:
    """Each program fits 150 simulated children, and forecasts five of them."""
    measures = Measures()
    visits = measures.load(read_table(simulate_register(150)[0], []), Selection(), labels=["sex"])
    designs = {
        "forecast_banded": design_banded(visits, measures, parse_bands(DEFAULT_BANDS)),
        "forecast_continuous": design_continuous(visits, measures, ["sex"]),
    }
    targets = {"target_child": np.arange(TARGETS), "target_years": np.full(TARGETS, TARGET_AGE)}
    switches = {"use_likelihood": 1, "save_forecast": 1}
    return {
        name: replace(design.children, **targets).stan_data() | design.settings | switches
        for name, design in designs.items()
    }
