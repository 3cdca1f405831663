import pytest

import auxo
from support import DATA


@pytest.fixture(scope="session")
def example_fit():
    """One type II fit of the example cohort, for every test that only reads it."""
    return auxo.diverge(DATA / "type2.csv", outcome="bmi", group="group", model="II", centre=25)
