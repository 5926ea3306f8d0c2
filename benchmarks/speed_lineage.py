"""The default lineage tracer, beside difference-of-Gaussian peaks and laptrack.

`--full` adds a series of the paper's size, 250 stacks of 31 x 500 x 700, which needs 5.5 GB of scratch disk.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import motiwlib as mw
from benchmarks.harness import bench, fresh_seed, motiw
from motiwlib.embryo.baseline import link_with_laptrack, trace_with_baseline
from motiwlib.io.movie import write_movie
from motiwlib.simulate.lineages import lineage


def described(movie: mw.Movie) -> str:
    return f"{len(movie)} stacks of {' x '.join(map(str, movie.shape[1:]))}"


def downsampled(folder: Path, cells: int) -> None:
    rendered, truth = mw.simulate.embryo(cells=cells, seed=fresh_seed())
    file = folder / f"{cells}.tif"
    write_movie(rendered, file)
    movie = mw.read_movie(file)
    for warm_up in (mw.trace_lineage, trace_with_baseline):
        warm_up(movie[:12])
    size = f"to {cells} cells, {described(movie)}"
    peer = "difference of Gaussians and laptrack"
    bench(f"trace a lineage {size}", partial(mw.trace_lineage, movie), peer, partial(trace_with_baseline, movie))
    bench(f"`motiw lineage` {size}", partial(motiw, "lineage", file, "--out", folder / "out"))
    bench(
        f"link and name {len(truth.spots):,} nuclei of an embryo",
        partial(mw.trace_lineage, spots=truth),
        "laptrack, without names",
        partial(link_with_laptrack, truth),
    )


def full_size(folder: Path) -> None:
    slow = lineage(frame_interval=0.7, seed=fresh_seed())
    movie = mw.simulate.embryo(slow, voxel_size=(1, 0.09, 0.09), shape=(31, 500, 700))[0][-250:]
    write_movie(movie, folder / "full.tif")
    for method in ("default", "paper"):
        command = partial(motiw, "lineage", folder / "full.tif", "--method", method, "--out", folder / "out")
        bench(f"`motiw lineage --method {method}`, {described(movie)}", command)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        downsampled(Path(scratch), 28)
        downsampled(Path(scratch), 350)
        if "--full" in sys.argv:
            full_size(Path(scratch))
