"""Start-up, each notebook, and the demo."""

import subprocess
import sys
import tempfile

from benchmarks.harness import bench, motiw
from motiwlib.cli.report import DEMO
from motiwlib.report.params import BUNDLE

with tempfile.TemporaryDirectory() as out:
    bench("`import motiwlib`", lambda: subprocess.run([sys.executable, "-c", "import motiwlib"], check=True), repeat=3)
    bench("`motiw --help`", lambda: motiw("--help"), repeat=3)
    for name in (*DEMO, "mitocheck"):
        params = BUNDLE / f"params/{name}.yaml"
        bench(f"`motiw report params/{name}.yaml`", lambda params=params: motiw("report", params, "--out", out))
    bench("`motiw demo`", lambda: motiw("demo", "--out", f"{out}/demo"))
