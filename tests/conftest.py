import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

os.environ["MPLBACKEND"] = "agg"
# The variables of `make test ARGS=...` must not reach the make that a test runs.
for name in ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "MAKEOVERRIDES", "ARGS", "DATA", "OUT", "FIT"):
    os.environ.pop(name, None)
# Chains already fill the cores, and more threads only compete with them.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="module")
def public_folder():
    """A folder with a space in its name, in which any user may write."""
    folder = Path(tempfile.mkdtemp(prefix="my study "))
    folder.chmod(0o777)
    yield folder
    subprocess.run(["chmod", "-R", "u+w", folder], check=True)
    shutil.rmtree(folder)
