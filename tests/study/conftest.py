import os

import pytest

from auxo.studies import replicates
from support import ROOT


@pytest.fixture
def in_process(monkeypatch):
    """Spares the workers' imports; other tests cover the executors."""

    def finish(self, jobs, journal):
        for key, job in jobs.items():
            journal.add(key, replicates.run_one(*job))

    monkeypatch.setattr(replicates.Run, "_finish", finish)


@pytest.fixture(autouse=True)
def workers_find_the_trials(monkeypatch):
    monkeypatch.setenv(
        "PYTHONPATH", os.pathsep.join(filter(None, [str(ROOT / "tests"), os.getenv("PYTHONPATH")]))
    )
