"""A result with one of everything, for testing the output folder and the report without a fit."""

from dataclasses import fields

import numpy as np
import pandas as pd

from auxo.figures import Figure, interval_plot, trace_plot
from auxo.result import Result

LABEL = "=1+1 </td><script>document.title='run'</script> $\\frac$ ../幻"
PERSON = "person-0042"


class Toy(Result):
    kind = "toy"

    def findings(self):
        return [f"Group {LABEL} grows faster."]

    def methods(self):
        return f"Priors were set for {LABEL}."

    def figures(self):
        summary = self.summary.assign(group=LABEL)
        individuals = Figure(interval_plot(summary, "group", LABEL).build, PERSON, shows_people=True)
        return {"traces": trace_plot(self.draws), "individuals": individuals}


def toy(seed=0, **fields):
    random = np.random.default_rng(seed)
    draws = {name: random.normal(size=(2, 50)) for name in ["sigma", f"slope_diff[group={LABEL}]"]}
    summary = pd.DataFrame({"parameter": list(draws), "mean": random.normal(size=2), "sd": 0.1})
    summary = summary.assign(lower=-3.0, upper=3.0, ess_bulk=500.0, ess_tail=450.0, rhat=1.002)
    defaults = {
        "info": {"seed": seed, "centre": 12.5, "levels": [LABEL]},
        "tables": {"summary": summary},
        "people": {
            "slopes": pd.DataFrame({"id": ["007", "7", "NA", LABEL, PERSON], "slope": random.random(5)})
        },
        "draws": draws | {"curve": random.normal(size=(2, 50, 3))},
        "sample_stats": {"diverging": random.random((2, 50)) < 0.5},
        "people_arrays": {"log_lik": random.normal(size=(2, 50, 5))},
        "files": {"people/stan/data.json": f'"{PERSON}"', "stan/toy.stan": "model {}\r\n"},
    }
    return Toy(**defaults | fields)


def assert_same(loaded, saved):
    assert type(loaded) is type(saved)
    for name in (field.name for field in fields(saved)):
        got, wanted = getattr(loaded, name), getattr(saved, name)
        if name in {"tables", "people", "parts"}:
            assert list(got) == list(wanted)
            for key in wanted:
                (assert_same if name == "parts" else pd.testing.assert_frame_equal)(got[key], wanted[key])
        else:
            np.testing.assert_equal(got, wanted)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
