import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

os.environ["MPLBACKEND"] = "agg"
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
