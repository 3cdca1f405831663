import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import psutil
import pytest

from auxo.errors import AuxoError, InputError
from auxo.executors import as_finished, open_executor
from auxo.studies.journal import JOURNAL, open_journal
from auxo.studies.replicates import Run
from auxo.studies.result import Study
from study.trials import COLUMNS, Dice, Logged, die, wait_until


def test_results_depend_on_neither_the_workers_nor_the_other_scenarios_and_failures_are_kept():
    run = Run(40, workers=1)
    alone = run.replicate({"b": Dice()}, COLUMNS)
    both = Run(40, workers=2).replicate({"a": Dice(), "b": Dice()}, COLUMNS)
    pd.testing.assert_frame_equal(alone.rows, both.rows.query("scenario == 'b'").reset_index(drop=True))
    assert both.rows["value"].is_unique

    counts = alone.status["status"].value_counts()
    assert counts.sum() == 40
    assert counts["no answer"] == 40 - len(alone.rows) > 0
    assert counts["failed diagnostics"] == (alone.rows["value"] > 0.8).sum() > 0
    result = Study.of(run, alone, {})
    assert set(result.failures["reason"]) == {"too small", "too large"}
    assert f"{counts['no answer']} gave no answer" in result.problems[0]


def test_other_settings_reuse_nothing(tmp_path, in_process):
    def values(trial, **options):
        return Run(8, workers=1, out=tmp_path, **options).replicate({"a": trial}, COLUMNS).rows["value"]

    first = values(Dice())
    np.testing.assert_allclose(values(Dice(offset=1)), first + 1)
    assert set(values(Dice(), seed=2)).isdisjoint(first)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_study_leaves_no_worker_and_resumes(tmp_path, in_process, ending):
    log, out = tmp_path / "log", tmp_path / "out"
    script = (
        "import sys, pathlib; from auxo.studies.replicates import Run; from study.trials import *; "
        "Run(10, workers=1, out=sys.argv[2]).replicate({'a': Logged(pathlib.Path(sys.argv[1]), 5)}, COLUMNS)"
    )
    with subprocess.Popen([sys.executable, "-c", script, log, out], stderr=subprocess.DEVNULL) as client:
        try:
            wait_until(lambda: log.exists() and len(log.read_text().split()) == 5)
            wait_until(lambda: (out / JOURNAL).read_text().count("\n") == 4)
            worker = psutil.Process(int(log.read_text().split()[0]))
            client.send_signal(ending)
            client.wait(60)
        finally:
            client.kill()
    wait_until(lambda: has_ended(worker))
    with (out / JOURNAL).open("a") as file:
        file.write('\n["cut sh')

    (tmp_path / "go").touch()
    resumed = Run(10, workers=1, out=out).replicate({"a": Logged(log, 5)}, COLUMNS)
    assert len(log.read_text().split()) == 5 + 6
    afresh = Run(10, workers=1, out=out, restart=True).replicate({"a": Logged(log, 5)}, COLUMNS)
    assert len(log.read_text().split()) == 5 + 6 + 10
    pd.testing.assert_frame_equal(resumed.rows, afresh.rows)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_two_studies_cannot_share_a_folder(tmp_path):
    with open_journal(tmp_path), pytest.raises(InputError, match="another study"):
        Run(2, out=tmp_path).replicate({"a": Dice()}, COLUMNS)


def test_a_killed_local_worker_gives_one_message():
    with pytest.raises(AuxoError, match="worker was killed"), open_executor(workers=1) as executor:
        dict(as_finished(executor, die, {1: ()}))
