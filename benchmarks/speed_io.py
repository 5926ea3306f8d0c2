"""Reading and writing tracks, beside the bare parsers."""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import motiwlib as mw
from benchmarks.harness import bench, fresh_seed, motiw
from motiwlib.io.tables import read_table

FRAMES, TRACKS_PER_WELL = 50, 130


def screen_table(rows: int, rng: np.random.Generator) -> pa.Table:
    """Random walks on 384-well plates, one track after another."""
    track = np.arange(rows) // FRAMES
    well = track // TRACKS_PER_WELL
    names = pa.array([f"{row}{column:02d}" for row in "ABCDEFGHIJKLMNOP" for column in range(1, 25)])
    walks = rng.uniform(0, 1000, (2, rows // FRAMES, 1)) + rng.normal(0, 3, (2, rows // FRAMES, FRAMES)).cumsum(2)
    return pa.table(
        {
            "plate": pa.array([f"P{plate}" for plate in range(well[-1] // 384 + 1)]).take(well // 384),
            "well": names.take(well % 384),
            "track_id": track % TRACKS_PER_WELL,
            "frame": np.arange(rows) % FRAMES,
            "x": walks[0].ravel().round(3),
            "y": walks[1].ravel().round(3),
        }
    )


def write(table: pa.Table, path: Path) -> Path:
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))
    return path


def tables(folder: Path, rng: np.random.Generator) -> None:
    for rows in (1_000_000, 10_000_000):
        table = screen_table(rows, rng)
        path = write(table, folder / "tracks.csv")
        # Trackers that work frame by frame list each movie's rows in that order.
        by_frame = np.argsort(np.arange(rows) // (FRAMES * TRACKS_PER_WELL) * FRAMES + table["frame"], kind="stable")
        other = write(table.take(by_frame), folder / "by_frame.csv")
        del table, by_frame
        peer = ("pyarrow.csv.read_csv alone", partial(pyarrow.csv.read_csv, path))
        mw.read_tracks(path), peer[1]()
        bench(f"read_table, {rows:,} rows", partial(read_table, path, text=["plate", "well"]), *peer, repeat=2)
        bench(f"read_tracks, {rows:,} rows", partial(mw.read_tracks, path), *peer, repeat=2)
        bench(f"read_tracks, {rows:,} rows in order of frame", partial(mw.read_tracks, other), *peer, repeat=2)
        if rows == 1_000_000:
            bench(f"motiw convert, {rows:,} rows", partial(motiw, "convert", path, "--out", folder / "tracks"))


def small_files(folder: Path, rng: np.random.Generator) -> None:
    paths = [folder / f"movie {number}.csv" for number in range(160)]
    for path in paths:
        table = screen_table(10 * FRAMES, rng).to_pandas()
        columns = {"Track n°": table["track_id"] + 1, "Slice n°": table["frame"] + 1}
        columns |= {"X": table["x"].round(), "Y": table["y"].round(), "Distance": -1, "Velocity": -1}
        pd.DataFrame(columns).to_csv(path, index=False)
    mw.read_tracks(paths[0])
    bench(
        "read_tracks, 160 Manual Tracking files",
        lambda: [mw.read_tracks(path) for path in paths],
        "pandas.read_csv alone",
        lambda: [pd.read_csv(path) for path in paths],
    )


def exchange(folder: Path, rng: np.random.Generator) -> None:
    from geff.convert import from_trackmate_xml_to_geff

    warnings.filterwarnings("ignore", category=UserWarning)

    tracks = mw.Tracks.from_table(screen_table(50_000, rng).to_pandas().eval("track_id = index // 50").iloc[:, 2:])
    mw.write_tracks(tracks, folder / "warm.geff", "geff")
    for to, name in (("trackmate", "tracks.xml"), ("geff", "tracks.geff"), ("ctc", "01_RES")):
        bench(f"write 50,000 spots as {to}", partial(mw.write_tracks, tracks, folder / name, to))
        mw.read_tracks(folder / name)
        peer = partial(from_trackmate_xml_to_geff, folder / name, folder / "peer.geff") if to == "trackmate" else None
        bench(f"read 50,000 spots from {to}", partial(mw.read_tracks, folder / name), "geff's converter", peer)


def main() -> None:
    rng = np.random.default_rng(fresh_seed())
    for run in (small_files, exchange, tables):
        with tempfile.TemporaryDirectory() as folder:
            run(Path(folder), rng)


if __name__ == "__main__":
    main()
