import os

os.environ["MPLBACKEND"] = "agg"
# Chains already fill the cores, and more threads only compete with them.
os.environ.setdefault("OMP_NUM_THREADS", "1")
