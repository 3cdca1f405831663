"""Every family's benchmark, one after another, so that nothing is timed beside anything else."""

import subprocess
import sys

if __name__ == "__main__":
    families = ["divergence", "forecast", "clusters", "files"]
    statuses = [subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode for name in families]
    sys.exit(max(statuses))
