"""Running baselines/plain_height_weight.stan, which samples every child's effects, as its users would."""

import re
import tempfile
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import stanio

from auxo.cmdstan.processes import Command, run_all
from auxo.diagnostics import summarise
from auxo.forecast.banded import EFFECTS

CHAINS = 2


@dataclass(frozen=True)
class PlainFit:
    summary: pd.DataFrame  # under the product's parameter names
    warmup_seconds: float
    sampling_seconds: float


def plain_data(visits, first):
    """With locations and scales near the truth, so that the program starts well and adapts quickly."""
    time, logs = visits["age"] - first, np.log(visits[["height", "weight"]])
    child = pd.factorize(visits["id"])[0] + 1
    spread = np.array([0.045, 0.14, 0.005, 0.02])
    return {
        "N": child.max(),
        "M": len(visits),
        "id": child,
        "a": time,
        "h": logs["height"],
        "w": logs["weight"],
        "b0": np.polynomial.polynomial.polyfit(time, logs, 1).ravel(),
        "bs": spread / np.sqrt(child.max()),
        "ts": spread,
        "s0": [0.01, 0.04],
    }


def sample_plain(program, visits, band, warmup, draws, seed=1):
    """Two chains side by side, with Stan's default sampler. `visits` have two or more rows per child."""
    with tempfile.TemporaryDirectory() as scratch:
        data, outputs = Path(scratch, "data.json"), [Path(scratch, f"{chain}.csv") for chain in range(CHAINS)]
        stanio.write_stan_json(str(data), plain_data(visits, band[0]))
        method = [program.executable, "sample", f"num_warmup={warmup}", f"num_samples={draws}", "init=0.1"]
        method += ["data", f"file={data}", "random", f"seed={seed}"]
        commands = [
            Command([*method, f"id={chain + 1}", "output", f"file={output}"], output.with_suffix(".log"))
            for chain, output in enumerate(outputs)
        ]
        assert not any(run_all(commands))
        chains = [pd.read_csv(output, comment="#", usecols=lambda name: name[0] != "z") for output in outputs]
        seconds = [
            re.findall(r"([\d.]+) seconds \(", command.console.read_text())[:2] for command in commands
        ]

    def column(name):
        return np.array([chain[name] for chain in chains])

    named = {}
    for k, effect in enumerate(EFFECTS):
        named |= {effect: column(f"beta.{k + 1}"), f"sd_{effect}": column(f"tau.{k + 1}")}
    for i, j in combinations(range(4), 2):
        products = [column(f"L.{i + 1}.{k}") * column(f"L.{j + 1}.{k}") for k in range(1, 5)]
        named[f"correlation_{EFFECTS[i]}_{EFFECTS[j]}"] = sum(products)
    named |= {"sigma_height": column("sigma.1"), "sigma_weight": column("sigma.2")}
    summary = summarise({f"{name}[{band[0]}-{band[1]}]": values for name, values in named.items()})
    return PlainFit(summary, *np.array(seconds, dtype=float).max(axis=0))
