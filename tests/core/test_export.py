"""Exported programs stand alone, and give the driver's posterior without it."""

import json
import re
import shlex
import subprocess

import arviz_stats
import numpy as np
import pandas as pd
import pytest

import auxo
from auxo.cmdstan.build import build, program_names
from auxo.cmdstan.toolchain import find_toolchain
from auxo.errors import InputError
from studies.from_r import compared, example_fit
from toy import toy


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    auxo.export(out=folder)
    return folder


def executable(source):
    """The cache is keyed on a program's text, so the export shares the build of its original."""
    return build(source)[0].executable


@pytest.mark.parametrize("name", program_names())
def test_each_program_stands_alone_with_its_data_and_documented_inputs(exported, tmp_path, name):
    stanc = subprocess.check_output([find_toolchain().stanc, "--info", f"{name}.stan"], cwd=exported)
    about = json.loads(stanc)
    assert about["included_files"] == []
    section = (exported / "README.md").read_text().split(f"## {name}.stan\n")[1].split("\n## ")[0]
    assert section.startswith("\n```stan\n/")
    assert all(re.search(rf" {variable};", section) for variable in about["inputs"])

    method = ["sample", "num_warmup=0", "num_samples=1", "adapt", "engaged=0", "algorithm=fixed_param"]
    method += ["init=0.1"]  # at Stan's wider default, a forecast can overflow
    files = ["data", f"file={exported / name}.data.json", "output", "file=draw.csv", "random", "seed=1"]
    run = subprocess.run(
        [executable(exported / f"{name}.stan"), *method, *files], cwd=tmp_path, capture_output=True
    )
    assert run.returncode == 0, run.stderr
    assert np.isfinite(pd.read_csv(tmp_path / "draw.csv", comment="#")).all(axis=None)


def test_bare_cmdstan_on_an_exported_fit_matches_the_driver(tmp_path):
    fit = example_fit()
    assert auxo.export(fit, out=tmp_path) == ["type2"]
    (tmp_path / "type2").symlink_to(executable(tmp_path / "type2.stan"))
    readme = (tmp_path / "README.md").read_text().replace("\\\n", "")
    command = shlex.split(re.search(r"^ +(\./type2 .*)", readme, flags=re.MULTILINE)[1])
    subprocess.run([*command, "random", "seed=1"], cwd=tmp_path, check=True, capture_output=True)

    draws = pd.read_csv(tmp_path / "output.csv", comment="#")
    draws = draws.loc[:, draws.std() > 0].rename(columns=lambda name: re.sub(r"\.(\d+)$", r"[\1]", name))
    ess = {name: float(arviz_stats.ess(values.to_numpy()[None])) for name, values in draws.items()}
    table = compared(fit, pd.DataFrame({"mean": draws.mean(), "sd": draws.std(), "ess_bulk": ess}))
    assert table["agrees"].all(), table


def test_what_cannot_be_exported_says_why(tmp_path):
    toy().save(tmp_path / "fit", figures=[])
    with pytest.raises(InputError, match="no Stan program"):
        auxo.export(tmp_path / "fit", out=tmp_path / "out")
    with pytest.raises(InputError, match="also an input"):
        auxo.export(tmp_path / "fit", out=tmp_path / "fit")
    with pytest.raises(InputError, match="subfolders, such as 'A'"):
        auxo.export(toy(parts={"A": toy()}), out=tmp_path / "out")
