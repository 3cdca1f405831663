import pandas as pd
import pytest

import auxo
from support import DATA, run_auxo


@pytest.fixture(scope="session")
def register():
    return pd.read_csv(DATA / "register.csv")


@pytest.fixture(scope="session")
def next_year():
    return pd.read_csv(DATA / "register_target.csv")


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    """One fit of the example register by each model, made when first asked for."""
    flags = {"banded": ["--model", "banded"], "continuous": ["--covariate", "sex", "--figures", "none"]}
    root = tmp_path_factory.mktemp("forecast")

    def folder(model):
        if not (root / model).exists():
            run = run_auxo("forecast", "fit", DATA / "register.csv", *flags[model], "--out", root / model)
            assert run.returncode == 0, run.stdout + run.stderr
        return root / model

    return folder


@pytest.fixture(scope="session", params=["banded", "continuous"])
def fit(request, folders):
    return auxo.load(folders(request.param))


@pytest.fixture(scope="session")
def banded(folders):
    return auxo.load(folders("banded"))


@pytest.fixture(scope="session")
def continuous(folders):
    return auxo.load(folders("continuous"))
