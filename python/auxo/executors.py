"""Independent jobs side by side, through one `concurrent.futures` executor: local processes or Dask.

A job's function, arguments and result travel by pickle, so workers need no folder in common with the
client. Each compiles a Stan program when it first needs it, into its own machine's locked cache.
"""

import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, CancelledError, Executor, as_completed
from contextlib import contextmanager
from typing import Any

import auxo
from auxo.cmdstan.processes import cores, end_all
from auxo.errors import AuxoError, InputError
from auxo.progress import log

# The jobs fill the cores between them, so each keeps to one.
ONE_CORE = dict.fromkeys(["AUXO_CORES", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
MOST_WORKERS = 512
CONNECT_SECONDS = 10


def check_executor(scheduler: str | None, workers: int | None) -> None:
    """Refuse what `open_executor` would, without starting anything."""
    if scheduler is not None and workers is not None:
        raise InputError("Give --scheduler or --workers, not both: a cluster has its own workers.")
    if scheduler is not None and not scheduler.strip():
        raise InputError("--scheduler needs an address, as `dask scheduler` prints it.")
    if workers is not None and not 1 <= workers <= MOST_WORKERS:
        raise InputError(f"--workers must be from 1 to {MOST_WORKERS}.")


@contextmanager
def open_executor(scheduler: str | None = None, workers: int | None = None) -> Iterator[Executor]:
    """The Dask cluster at this address, or else local processes: by default one for each core.

    Leaving the block abandons the unfinished jobs. Local ones end at once, with their Stan processes.
    """
    check_executor(scheduler, workers)
    with _local(workers or cores()) if scheduler is None else _cluster(scheduler.strip()) as executor:
        yield executor


def as_finished[Key, Value](
    executor: Executor, function: Callable[..., Value], jobs: Mapping[Key, tuple[Any, ...]]
) -> Iterator[tuple[Key, Value]]:
    """Each job's key with `function(*arguments)`, as it finishes. A job's exception is raised here."""
    try:
        keys = {executor.submit(_work, auxo.__version__, function, *job): key for key, job in jobs.items()}
        for future in as_completed(keys):
            yield keys.pop(future), future.result()
    except BrokenExecutor as error:
        raise AuxoError("A worker was killed. If memory ran out, try fewer --workers.") from error
    except CancelledError as error:
        raise AuxoError("The scheduler cancelled the work, or the connection to it was lost.") from error


def run_jobs[Value](
    function: Callable[..., Value], jobs: Mapping[str, tuple[Any, ...]], executor: Executor | None
) -> dict[str, Value]:
    """Each job's result, in the order of the jobs. Without an executor, they run here in turn."""
    if executor is not None:
        done = dict(as_finished(executor, function, jobs))
        return {name: done[name] for name in jobs}
    done = {}
    for name, job in jobs.items():
        if len(jobs) > 1:
            log.info(name)
        done[name] = function(*job)
    return done


def _work[Value](version: str, function: Callable[..., Value], *arguments: Any) -> Value:
    if version != auxo.__version__:
        raise AuxoError(f"A worker has auxo {auxo.__version__} and this machine has {version}. Install one.")
    os.environ["AUXO_CORES"] = "1"
    return function(*arguments)


@contextmanager
def _local(workers: int) -> Iterator[Executor]:
    # Unlike the standard pool, loky's does not run the user's script again in each worker.
    from loky import ProcessPoolExecutor

    # A worker that is killed cannot remove its scratch files, which hold data.
    with tempfile.TemporaryDirectory(prefix="auxo-", ignore_cleanup_errors=True) as scratch:
        pool = ProcessPoolExecutor(
            workers, initializer=_follow, initargs=(os.getpid(),), env=ONE_CORE | {"TMPDIR": scratch}
        )
        try:
            yield pool
        finally:
            pool.shutdown(kill_workers=True)


def _follow(client: int) -> None:
    """Leave Ctrl-C to the client, and do not outlive a client that is killed."""

    def watch() -> None:
        while os.getppid() == client:
            time.sleep(0.5)
        end_all()
        os._exit(1)

    signal.signal(signal.SIGINT, lambda *_: None)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise AuxoError("--scheduler needs Dask: pip install distributed") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler {address}: no Dask scheduler answers there ({error}).") from None
    with client:
        if not client.nthreads():
            log.warning(f"The scheduler has no workers yet. Start some with `dask worker {address}`.")
        try:
            yield client.get_executor(pure=False)
        except KilledWorker as error:
            raise AuxoError("One job ended every worker that tried it. Give them more memory.") from error
        except ModuleNotFoundError as error:
            raise AuxoError(f"{error}. The scheduler and its workers need auxo installed.") from error
