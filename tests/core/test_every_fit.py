"""What every fitting command promises, on a shuffled file with awkward ids, labels and gaps."""

import numpy as np
import pandas as pd
import pytest

import auxo
from auxo.clusters.simulate import simulate_clusters
from auxo.divergence import simulate_cohort
from auxo.forecast import simulate_register
from browser import view
from support import run_auxo

LABEL = "=1+1 <script>alert(1)</script> $\\x$"
LOOKALIKE_IDS = ["007", "7", "A1", "=2+2"]
FITS = {
    "diverge": (
        lambda: simulate_cohort("II", people=150, cases=60).replace({"case": LABEL}),
        ["diverge", "--outcome", "bmi", "--group", "group", "--model", "II"],
    ),
    "forecast": (
        lambda: simulate_register(300)[0].assign(
            group=lambda t: np.where(t["sex"] == t["sex"][0], LABEL, "1")
        ),
        ["forecast", "fit", "--factor", "group"],
    ),
    "cluster": (
        lambda: simulate_clusters(60, groups=2).assign(group=lambda t: np.where(t["group"] == 1, LABEL, "1")),
        ["cluster", "--outcome", "haz", "--knots", "2", "--describe", "group"],
    ),
}


@pytest.fixture(scope="module", params=FITS)
def fits(request, tmp_path_factory):
    """The untidy table, and a folder with its fit and that of the tidy one."""
    simulate, command = FITS[request.param]
    folder, tidy = tmp_path_factory.mktemp(request.param), simulate()
    person = pd.factorize(tidy["id"])[0]
    tidy["id"] = [LOOKALIKE_IDS[i] if i < len(LOOKALIKE_IDS) else f"person-{i}" for i in person]
    tidy.to_csv(folder / "tidy.csv", index=False)

    unmeasured = tidy.head(2).assign(
        id="person-unmeasured", **{n: np.nan for n in ["bmi", "haz", "height", "weight"]}
    )
    untidy = pd.concat([tidy, unmeasured[tidy.columns], tidy.head(1).assign(age=np.nan)])
    untidy = untidy.sample(frac=1, random_state=1, ignore_index=True)
    as_saved = {"sep": ";", "decimal": ",", "na_rep": "NA", "encoding": "utf-16", "index": False}
    untidy.rename(columns=str.upper).to_csv(folder / "untidy.csv", **as_saved)
    for name, figures in [("tidy", "none"), ("untidy", "png")]:
        run = run_auxo(*command, folder / f"{name}.csv", "--figures", figures, "--out", folder / name)
        assert run.returncode == 0, run.stdout + run.stderr
    return untidy.set_axis(untidy.index + 2), folder


def test_the_order_and_form_of_the_file_change_no_estimate(fits):
    tidy, untidy = ((fits[1] / name / "summary.csv").read_text() for name in ["tidy", "untidy"])
    assert tidy == untidy
    assert tidy.startswith("parameter,mean,sd,lower,upper,ess_bulk,ess_tail,rhat")


def test_every_row_and_person_is_accounted_for(fits):
    table, fit = fits[0], auxo.load(fits[1] / "untidy")
    excluded = fit.people["excluded"].set_index("row")
    assert fit.info["rows"]["used"] + len(excluded) == len(table)
    assert set(excluded.index) >= set(table.index[table["age"].isna() | (table["id"] == "person-unmeasured")])
    assert fit.info["rows"]["people_excluded"] == 1
    assert fit.info["rows"]["people"] == table["id"].nunique() - 1


def test_ids_are_unchanged_and_rows_line_up_with_the_file(fits):
    table, fit = fits[0], auxo.load(fits[1] / "untidy")
    named = [people for people in fit.people.values() if "id" in people]
    assert set(LOOKALIKE_IDS) <= set(pd.concat([people["id"] for people in named])) <= set(table["id"])
    for rows in (people for people in named if "row" in people):
        assert list(rows["id"]) == list(table["id"][rows["row"]])


def test_nothing_is_kept_for_every_row_in_every_draw(fits):
    fit = auxo.load(fits[1] / "untidy")
    rows, draws = fit.info["rows"]["used"], next(iter(fit.draws.values())).size
    kept = [*fit.draws.values(), *fit.people_arrays.values(), *fit.tables.values(), *fit.people.values()]
    assert max(values.size for values in kept) < rows * draws / 2


def test_no_one_is_named_outside_people(fits):
    folder = fits[1] / "untidy"
    shared = [path for path in folder.rglob("*") if path.is_file() and folder / "people" not in path.parents]
    names = [name.encode() for name in fits[0]["id"].unique() if name.startswith("person-")]
    assert [path for path in shared if any(name in path.read_bytes() for name in names)] == []


def test_the_report_stands_alone_and_labels_stay_text(fits):
    fit = auxo.load(fits[1] / "untidy")
    for page in view(fits[1] / "untidy" / "report.html"):
        assert (page["scripts"], page["outside"], page["overflow"]) == (0, [], 0)
        assert page["images"] and all(page["images"])
        assert page["headings"][-3:] == ["Rows used and excluded", "Diagnostics", "Methods"]
        assert page["text"].split("\n\n")[:2] == [fit.title(), fit.findings()[0]]
        assert LABEL in page["text"]
