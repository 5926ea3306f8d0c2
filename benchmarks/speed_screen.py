"""Whole screens: scaling with workers and with the number of movies, reruns, and planning."""

import tempfile
from pathlib import Path

import pandas as pd

import motiwlib as mw
from benchmarks.harness import bench, fresh_seed, motiw, real_data
from motiwlib.screen.plan import Inputs, plan_screen
from motiwlib.wells import well_name

seed, folder = fresh_seed(), tempfile.TemporaryDirectory()
scratch = Path(folder.name)


def linked_screen(name, movie, plates, wells):
    """A screen in which every well is a link to one movie. Returns the arguments of `motiw screen`."""
    places = [(f"P{plate:03}", well_name(*divmod(well, 24))) for plate in range(plates) for well in range(wells)]
    for plate, well in places:
        (scratch / name / plate).mkdir(parents=True, exist_ok=True)
        (scratch / name / plate / f"{well}.tif").symlink_to(movie)
    layout = pd.DataFrame(places, columns=["plate", "well"])
    layout["condition"] = layout["well"].mask(layout.index % wells < 4, "control")
    layout.to_csv(scratch / f"{name}.csv", index=False)
    return ["screen", scratch / name, "--layout", scratch / f"{name}.csv", "--control", "control", "--no-report"]


def simulated(name, **settings):
    mw.write_movie(mw.simulate.movie(seed=seed, **settings).images, scratch / name)
    return scratch / name


tiny = simulated("tiny.tif", frames=12, shape=(160, 160), cells=8)
full = simulated("full.tif", frames=93, shape=(1024, 1344), cells=100)
mw.run_screen(*linked_screen("warm", tiny, 1, 6)[1:4:2], control="control", out=scratch / "warm-out", workers=1)

mitocheck = linked_screen("full", full, 1, 48)
bench(
    "48 movies of 1344 x 1024 x 93, 2 workers",
    lambda: motiw(*mitocheck, "--out", scratch / "two", "--workers", 2),
    "the same, 1 worker",
    lambda: motiw(*mitocheck, "--out", scratch / "one", "--workers", 1),
)
for plates in (1, 10):
    arguments = [*linked_screen(f"tiny{plates}", tiny, plates, 100), "--out", scratch / f"out{plates}"]
    bench(f"{100 * plates:,} small movies", lambda arguments=arguments: motiw(*arguments))
bench("those 1,000 again, with nothing changed", lambda: motiw(*arguments))

_, data, _, layout, *_ = linked_screen("huge", tiny, 391, 384)
bench(
    "planning 150,144 movies",
    lambda: plan_screen(Inputs(data, scratch / "unused", mw.read_layout(layout), layout, ["control"])),
)

if real := real_data():
    rpe1 = real / "screens/rpe1-sirna"
    arguments = ["screen", rpe1, "--layout", rpe1 / "layout.csv", "--control", "GL2", "--out", scratch / "rpe1"]
    bench("`motiw screen` on 160 real track files, with its report", lambda: motiw(*arguments))
