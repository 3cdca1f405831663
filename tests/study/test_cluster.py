"""A real Dask scheduler and two workers, on loopback."""

import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import auxo
from auxo import executors
from auxo.studies.journal import JOURNAL
from study.trials import CLEAR, wait_until
from support import run_auxo

distributed = pytest.importorskip("distributed")

STUDY = {"sizes": "20/20,30/30", "ages": range(6, 49, 3), "set": CLEAR, "model": "II", "replicates": 3}
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def cluster(tmp_path):
    processes = []

    def start(*arguments):
        home = tmp_path / f"process {len(processes)}"
        home.mkdir()
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
        processes.append(subprocess.Popen(command, cwd=home, env=os.environ | {"TMPDIR": str(home)}))
        return processes[-1]

    try:
        card = tmp_path / "scheduler.json"
        start("scheduler", "--port", "0", "--scheduler-file", card)
        wait_until(lambda: card.exists() and card.read_text().rstrip().endswith("}"))
        address = json.loads(card.read_text())["address"]
        yield address, [start("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(2)]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_that_loses_a_worker_gives_the_local_tables(cluster, tmp_path):
    address, workers = cluster
    local, remote = tmp_path / "local", tmp_path / "remote"
    auxo.study.power(**STUDY, workers=1, out=local)

    with distributed.Client(address, set_as_default=False) as client, ThreadPoolExecutor(1) as background:
        client.wait_for_workers(2, timeout=120)
        pids = client.run(os.getpid)
        study = background.submit(auxo.study.power, **STUDY, scheduler=address, out=remote)
        wait_until(
            lambda: study.done() or ((remote / JOURNAL).exists() and (remote / JOURNAL).stat().st_size)
        )
        busy = next(worker for worker, jobs in client.processing().items() if jobs)
        next(worker for worker in workers if worker.pid == pids[busy]).kill()
        assert not study.done()
        study.result(timeout=300).save(remote, figures=[])
        assert list(client.run(os.getenv, "AUXO_CORES").values()) == ["1"]

    assert len(auxo.load(remote).tables["replicates"]) == 6 * 13
    for name in ("power", "replicates", "failures"):
        assert (remote / f"{name}.csv").read_bytes() == (local / f"{name}.csv").read_bytes()


def test_an_address_without_a_scheduler_is_bad_input(tmp_path, monkeypatch):
    monkeypatch.setattr(executors, "CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        done = run_auxo("study", "power", "--scheduler", address, "--out", tmp_path)
    assert done.returncode == 2
    assert f"--scheduler {address}" in done.stderr
