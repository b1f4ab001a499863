"""How long `rhinn read` takes on simulated tables, imports included.

python -m benchmarks.read
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def tidy_table(rows: int) -> str:
    times = np.linspace(0, 100, rows)
    stress = 50 * np.sin(times + 0.4) + np.random.default_rng(0).normal(size=rows)
    samples = np.column_stack([times, np.sin(times), stress]).tolist()
    lines = (f"run,{t:.8g},{x:.8g},{y:.8g}\n" for t, x, y in samples)
    return "experiment,time_s,strain,stress_pa\n" + "".join(lines)


def measure(label: str, content: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "table.csv").write_bytes(content)
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        command = [sys.executable, "-m", "rhinn_jax", "read", str(path)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"{label}: {wall:.2f} s ({cpu:.2f} s of CPU)")


if __name__ == "__main__":
    measure("1,536 rows", tidy_table(1536).encode())
    large = tidy_table(1_000_000)
    measure("1,000,000 rows", large.encode())
    german = large.replace(",", ";").replace(".", ",")
    measure("1,000,000 rows, UTF-16 with decimal commas", german.encode("utf-16"))
