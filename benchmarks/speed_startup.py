"""What a newcomer waits for."""

import subprocess
import sys

from benchmarks.harness import Trial, motiw, real_data


def run(trial: Trial) -> None:
    trial.describe("Simulated data, except for the last row: 160 real Manual Tracking files.")
    trial.call("`import motiwlib`", lambda: subprocess.run([sys.executable, "-c", "import motiwlib"], check=True))
    trial.call("`motiw --help`", lambda: motiw("--help"))
    trial.command("`motiw init`", "init", trial.folder / "mine")
    trial.command("`motiw demo`", "demo", "--out", trial.folder / "demo")
    if real := real_data():
        rpe1 = real / "screens/rpe1-sirna"
        options = ["--layout", rpe1 / "layout.csv", "--control", "GL2", "--out", trial.folder / "rpe1"]
        trial.command("`motiw screen` on RPE1 cells, with its report", "screen", rpe1, *options)
