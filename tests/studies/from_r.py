"""Compile and sample an exported fit from R with cmdstanr, and compare its posterior with the driver's."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import auxo
from auxo.divergence import simulate_cohort

STAN_NAMES = {
    **{name: name for name in ["intercept", "slope", "slope_change", "change_point", "sigma"]},
    "change_point_diff[group=case]": "change_point_diff[1]",
    "sd_intercept": "effect_sd[1]",
    "sd_slope": "effect_sd[2]",
    "sd_slope_change": "effect_sd[3]",
    "sd_change_point": "effect_sd[4]",
    "correlation": "correlation[1]",
}


def example_fit():
    return auxo.diverge(simulate_cohort("II", people=200, cases=80), outcome="bmi", group="group", model="II")


def compared(fit, other):
    """Means and SDs agree when they are within four Monte Carlo errors. `other` has Stan's names."""
    ours = fit.summary.set_index("parameter").loc[list(STAN_NAMES)]
    theirs = other.loc[list(STAN_NAMES.values())].set_axis(ours.index)
    error = np.sqrt(1 / ours["ess_bulk"] + 1 / theirs["ess_bulk"])
    table = pd.DataFrame({"driver": ours["mean"], "other": theirs["mean"]})
    table["difference_in_sds"] = (theirs["mean"] - ours["mean"]) / ours["sd"]
    table["sd_ratio"] = theirs["sd"] / ours["sd"]
    table["agrees"] = (table["difference_in_sds"].abs() < 4 * error) & (
        np.log(table["sd_ratio"]).abs() < 4 * error
    )
    return table


if __name__ == "__main__":
    programs = Path(sys.argv[1]).resolve() / "bin"
    activated = {
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "CMDSTAN": programs / "cmdstan",
        "CXX": next(programs.glob("*-conda-*-c++")),
        "MAKEFLAGS": "",
    }
    fit = example_fit()
    with tempfile.TemporaryDirectory() as folder:
        auxo.export(fit, out=folder)
        files = ["type2.stan", "people/data.json", "inits.json", "metric.json"]
        subprocess.run(
            [programs / "Rscript", "sample.R", *files], cwd=folder, env=os.environ | activated, check=True
        )
        table = compared(fit, pd.read_csv(Path(folder, "posterior.csv"), index_col="variable"))
    print(table.to_string(float_format="{:.3f}".format))
    sys.exit(0 if table["agrees"].all() else "R's posterior differs from the driver's.")
