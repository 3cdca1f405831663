"""Every command that writes, found from the parser: it loses no file, and shows no one outside people/."""

import argparse
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import auxo
from auxo.cli import build_parser
from auxo.forecast import simulate_register
from support import run_auxo
from toy import contents

# Flags that make a command quick, or make it use the planted child's columns. A new command needs no entry.
FLAGS = {
    "diverge": "--group group --model B --cohort born --max-seconds 2",
    "forecast fit": "--factor diagnosis",
    "forecast check": "--simulations 4",
    "cluster": "--knots 1 --fixed-knots --max-sweeps 100 --describe diagnosis",
    "inspect": "--by clinic",
    "simulate register": "--children 30",
    "study power": "--replicates 2 --sizes 20/20 --model line --workers 1",
    "study calibration": "--replicates 2 --only ranks --programs type2 --workers 1",
    "study sample-size-bias": "--replicates 2 --types II --sizes 20/20 --workers 1",
}
LABELS = {"id": "planted-child", "group": "zebras", "clinic": "atlantis", "diagnosis": "kuru", "born": "ymir"}
PLANTED = pd.DataFrame(
    {
        "age": [8.314159, 10.271828, 12.141421, 14.732051],
        "height": [131.16247, 141.57721, 153.30258, 165.69314],
        "weight": [27.618034, 34.414214, 43.236068, 55.645751],
        "bmi": [16.693147, 17.098612, 18.945910, 20.302585],
        "phone": 5_550_199_731,
    }
).assign(**LABELS)
PLANTED_TARGET = PLANTED.tail(1).assign(age=14.841471, height=166.54031, weight=56.557408)
NUMBER = re.compile(r"\d+\.?\d*(?:e[+-]?\d+)?")


def writing_commands(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for own in action.choices.values():
                yield from writing_commands(own)
        elif "--out" in action.option_strings:
            yield parser.get_default("command"), parser


COMMANDS = dict(writing_commands(build_parser()))


def with_traits(visits):
    number, random = visits["id"].str.extract(r"(\d+)")[0].astype(int), np.random.default_rng(1)
    level, slope, corner = random.normal(size=(3, number.max() + 1))[:, number]
    bend = (visits["age"] - 6 - corner / 2).clip(lower=0)
    return visits.assign(
        bmi=16 + level + (0.1 * slope - 0.3) * visits["age"] + bend + random.normal(0, 0.3, len(visits)),
        phone=5_550_100_000 + 37 * (number // 2),
        group=np.where(number % 3, "control", "case"),
        born=np.where(number == number.iloc[0], LABELS["born"], np.where(number % 5, "early", "late")),
        clinic=np.where(number % 2, "north", "south"),
        diagnosis=np.where(number % 4, "none", "asthma"),
    )


def argument_lists(command, folder, fits):
    """One for each fit that the command might take."""
    for fit in fits:
        given = {"table": [folder / "visits.csv"], "target": [folder / "next.csv"], "outcome": ["bmi"]}
        given |= {"fit": [fit], "fits": [fit, fit]}
        arguments = [*command.split(), *FLAGS.get(command, "").split()]
        for action in COMMANDS[command]._actions:
            if action.dest != "out" and (action.required or not action.option_strings):
                arguments += [*action.option_strings[:1], *given.get(action.dest, given["table"])]
            if action.dest == "figures" and command not in ("diverge", "cluster"):
                arguments += ["--figures", "none"]
        yield arguments


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A folder with the tables and the output of every command, and each command's arguments and --out."""
    folder = tmp_path_factory.mktemp("study")
    tables = zip(["visits", "next"], simulate_register(150), [PLANTED, PLANTED_TARGET], strict=True)
    for name, table, planted in tables:
        table = with_traits(table.astype({"id": str})).drop(columns=["sex", "birth_year"], errors="ignore")
        pd.concat([table, planted]).to_csv(folder / f"{name}.csv", index=False)
    runs = {}
    takes_a_fit = {c: any(a.dest in ("fit", "fits") for a in p._actions) for c, p in COMMANDS.items()}
    for command in sorted(COMMANDS, key=takes_a_fit.get):
        out = folder / re.sub(r"\W", "_", command)
        fits = [path for _, path in runs.values() if path.is_dir()] if takes_a_fit[command] else [None]
        for arguments in argument_lists(command, folder, fits):
            if (run := run_auxo(*arguments, "--out", out)).returncode != 2:
                break
        assert run.returncode in (0, 3), f"{command}: {run.stderr}"
        runs[command] = arguments, out
    return folder, runs


def test_every_command_is_found():
    assert {"diverge", "forecast predict", "simulate clusters", "study power", "export"} < set(COMMANDS)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_changes_no_byte_that_is_not_its_own(study, command):
    folder, runs = study
    arguments, own = runs[command]
    (folder / "decoys").mkdir(exist_ok=True)
    for name in ["summary.csv", "run.json", "README.md", "raw.csv"]:
        shutil.copy(folder / "visits.csv", folder / "decoys" / name)
    before = contents(folder)
    others = [out for _, out in runs.values() if out != own]
    inside = [out / name for out in others for name in ("people", "summary.csv") if (out / name).exists()]
    files = ["visits.csv", "next.csv", "decoys", "decoys/raw.csv", "diverge/people/effects.csv", "."]
    for out in [*others, *inside, *(folder / name for name in files)]:
        run = run_auxo(*arguments, "--out", out)
        assert (run.returncode, run.stderr.startswith(f"auxo: --out {out}")) == (2, True), run.stderr
    assert contents(folder) == before


@pytest.mark.parametrize("command", [c for c in COMMANDS if c not in ("diverge", "forecast fit", "cluster")])
def test_a_command_runs_again_over_its_own_output_and_insists_on_another(study, command, tmp_path):
    """The slow fits save as the quick commands do."""
    arguments, own = study[1][command]
    arguments = [*arguments, *(["--figures", "none"] if COMMANDS[command].get_default("figures") else [])]
    out = shutil.copytree(own, tmp_path / "out") if own.is_dir() else tmp_path / "out"
    changed = out / "run.json" if own.is_dir() else out
    for _ in range(1 if own.is_dir() else 2):
        assert run_auxo(*arguments, "--out", out).returncode in (0, 3)
    changed.write_text("mine")
    assert run_auxo(*arguments, "--out", out).returncode == 2
    assert run_auxo(*arguments, "--out", out, "--overwrite").returncode in (0, 3)
    assert changed.read_text() != "mine"


def test_python_is_refused_like_the_shell(study):
    folder, runs = study
    visits, fit, before = folder / "visits.csv", runs["diverge"][1], contents(folder)
    calls = [
        lambda out: auxo.diverge(visits, outcome="bmi", out=out),
        lambda out: auxo.compare(fit, fit, out=out),
        lambda out: auxo.load(fit).score(visits, out=out),
        lambda out: auxo.forecast.fit(visits, out=out),
        lambda out: auxo.forecast.predict(runs["forecast fit"][1], folder / "next.csv", out=out),
        lambda out: auxo.forecast.check(runs["forecast fit"][1], folder / "next.csv", out=out),
        lambda out: auxo.cluster(visits, outcome="bmi", out=out),
        lambda out: auxo.classify(runs["cluster"][1], visits, out=out),
        lambda out: auxo.study.power(out=out),
        lambda out: auxo.export(fit, out=out),
        lambda out: auxo.load(fit).save(out),
    ]
    for call in calls:
        for out in (runs["inspect"][1], runs["simulate cohort"][1]):
            with pytest.raises(auxo.InputError, match=r"^--out"):
                call(out)
    assert contents(folder) == before


def test_a_table_in_a_result_folder_survives_its_own_fit(study, tmp_path):
    folder = shutil.copytree(study[1]["diverge"][1], tmp_path / "fit")
    table = shutil.copy(study[0] / "visits.csv", folder / "visits.csv")
    before = contents(folder)
    for insist in ([], ["--overwrite"]):
        run = run_auxo("diverge", table, "--outcome", "bmi", "--out", folder, *insist)
        assert (run.returncode, "also an input" in run.stderr) == (2, True)
    assert contents(folder) == before


@pytest.fixture(scope="module")
def sent(study, tmp_path_factory):
    """Every folder as it would be sent on."""
    folder = tmp_path_factory.mktemp("sent")
    for _, out in study[1].values():
        if out.is_dir():
            shutil.copytree(out, folder / out.name)
            shutil.rmtree(folder / out.name / "people", ignore_errors=True)
    return folder


def test_the_planted_child_is_nowhere_outside_people(sent):
    values = pd.concat([PLANTED, PLANTED_TARGET]).select_dtypes("number").to_numpy(dtype=float).ravel()
    for name, content in contents(sent).items():
        content = re.sub(rb"base64,[^\"]*", b"", content)
        assert [label for label in LABELS.values() if label in str(name) or label.encode() in content] == []
        if name.suffix in (".csv", ".json", ".html"):
            numbers = np.array(NUMBER.findall(content.decode()), dtype=float)
            assert not (np.abs(numbers[:, None] - values) < 1e-6).any(), name
            assert not (np.abs(numbers - 5_550_100_000) < 1e5).any(), name
        if (
            name.suffix == ".csv"
            and "age" in (table := pd.read_csv(sent / name))
            and "study" not in str(name)
        ):
            assert not (pd.to_numeric(table["age"], errors="coerce") > 12.5).any(), name


def test_nor_does_subtracting_rows_find_the_child(sent):
    def assert_hides(total, shown):
        assert total - shown == 0 or total - shown >= 5

    scores, distributions = (
        pd.read_csv(sent / f"forecast_check/{n}.csv") for n in ("scores", "distributions")
    )
    for _, rows in [*scores.groupby(["method", "outcome"]), *distributions.groupby(["outcome", "statistic"])]:
        if len(overall := rows[rows["age"] == "all"]):
            assert_hides(overall["n"].item(), rows["n"].sum() - overall["n"].item())
    counts = scores.pivot(index=["outcome", "age"], columns="method", values="n").dropna()
    for _, row in counts.iterrows():
        assert_hides(row["C"], row["I"])

    groups, fit = pd.read_csv(sent / "diverge/visits.csv"), auxo.load(sent / "diverge")
    assert_hides(fit.info["rows"]["people"], groups["people"].sum())
    assert_hides(fit.info["rows"]["used"], groups["visits"].sum())
    sizes = pd.read_csv(sent / "cluster/cluster_summary.csv", dtype={"cluster": str}).set_index("cluster")
    profiles = pd.read_csv(sent / "cluster/profiles.csv", dtype={"cluster": str})
    for cluster, size in sizes["children"].items():
        assert_hides(size, profiles[profiles["cluster"] == cluster]["children"].sum())
    assert "rows" not in json.loads((sent / "inspect/run.json").read_text())["info"]


@pytest.mark.parametrize("command", ["diverge", "forecast fit", "forecast check", "cluster", "inspect"])
def test_what_is_withheld_is_in_people_and_the_result_says_so(study, sent, command):
    out = study[1][command][1]
    whole, shared = auxo.load(out), auxo.load(sent / out.name)
    assert "The whole result is in people/whole/" in (out / "report.html").read_text()
    assert shared.findings()
    assert sum(map(len, whole.tables.values())) > sum(map(len, shared.tables.values())) > 0
    assert whole.people


def test_the_others_estimates_are_still_sent(study, sent):
    whole, shared = auxo.load(study[1]["diverge"][1]), auxo.load(sent / "diverge")
    others = whole.summary[~whole.summary["parameter"].str.contains("zebras|ymir")]
    assert len(others) < len(whole.summary)
    pd.testing.assert_frame_equal(shared.summary, others.reset_index(drop=True))
    assert list(shared.draws) == list(others["parameter"])
    with pytest.raises(auxo.InputError, match="people/"):
        auxo.forecast.predict(sent / "forecast_fit", study[0] / "next.csv", method="P")
