"""Recognise the outputs of release 0.1.0, which kept no lists, by their names and their first bytes."""

import json
import re
from pathlib import Path

STAMP = "meta.json"
HEAD_BYTES = 4096
# A file that is newer than the rest of its output by more than copying takes has been edited.
COPYING_SECONDS = 600
_SIGNATURES = {
    ".csv": rb'\A"[^\r\n;]*"\n',
    ".html": rb"<title>MotIW",
    ".ipynb": rb'"papermill"',
    ".json": rb'\A\{\s+"format": "motiw-',
    ".npz": rb"(?s)\APK.{28}format\.npy",
    ".parquet": rb"\APAR1",
    ".svg": rb"matplotlib\.org",
    ".tif": rb"tifffile\.py",
    ".xlsx": rb"\APK",
}
_PAGE_TABLES = (
    "clustering clusters conditions curves doubtful_events downsampling effects errors_by_stage events exclusions "
    "gene_table hit_table lineages movies overview parameters plates power shares stress table_1 table_3 wells "
    "wild_type_cells"
)
_PAGE_FIGURES = (
    "confidence detection_errors dose_response downsampling effects errors examples figure_[2-7] hits_against_all "
    "lag_curves length_correlations linking_errors null_against_observed observation_model origin_plots "
    "particles_at_division plate_maps power projection realised_fdr replicates shares tree well_quality whole_tree "
    "wild_type"
)


def unlisted_files(folder: Path, owner: str) -> set[str]:
    """The paths within `folder` that 0.1.0 wrote as this owner."""
    kind, _, name = owner.partition(" ")
    files: list[Path] = []
    if kind == "screen":
        details = _container(folder / "details", "screen")
        if details or (folder / ".motiw-screen").exists():
            files = details + _container(folder, "results")
            files += filter(_is_signed, [folder / "features.parquet", folder / "ontology.json"])
            files += [mark for mark in (folder / ".motiw-screen", folder / ".lock") if mark.exists()]
    elif kind == "simulation" and _is_signed(folder / "simulated.json"):
        names = ["simulated.json", "layout.csv", "truth.csv", "movies/LT[0-9]*_[0-9]*/[A-Z][0-9][0-9].tif"]
        files = _beside(folder / "simulated.json", *names)
        files += [file for plate in folder.glob("tracks/P[0-9]*-[0-9]*") for file in _container(plate, "tracks")]
    elif kind == "simulated" and (truth := _container(folder / "truth", "tracks")):
        if name == "movie" and (events := _container(folder / "events", "tracks")):
            files = truth + events + _like(truth[0], folder / "images.tif", folder / "masks.tif")
        elif name == "embryo" and holds(folder / "truth/movies.csv", rb'"depth","height","width","n_frames"\n'):
            files = truth + _like(truth[0], folder / "embryo.tif")
    elif kind == "labels" and holds(folder / "clusters.csv", rb'\A"cluster","description"'):
        files = _beside(folder / "clusters.csv", "clusters.csv", "labels.csv", "curves.csv", "ontology.json")
    elif kind == "page" and holds(folder / "parameters.csv", rb'\A"parameter","value"\n'):
        tables = [f"{table}.{ending}" for table in _PAGE_TABLES.split() for ending in ("csv", "xlsx")]
        files = _beside(folder / "parameters.csv", *tables, *(f"{figure}.svg" for figure in _PAGE_FIGURES.split()))
    elif kind == "report":
        files = list(filter(_is_signed, [folder / f"{name}.html", folder / name / f"{name}.ipynb"]))
    elif kind == "file" and name.endswith((".json", ".npz")):
        files = list(filter(_is_signed, [folder / name]))
    elif not name and not (kind == "results" and (folder / "details" / STAMP).exists()):
        files = _container(folder, kind)
        if files and kind == "tracks" and _is_uncorrected(folder / "doubtful.csv"):
            files += _beside(folder / STAMP, "doubtful.csv", "tree.svg")
    return {file.relative_to(folder).as_posix() for file in files}


def _container(folder: Path, kind: str) -> list[Path]:
    """A stamp, and the tables that it names."""
    try:
        stamp = json.loads((folder / STAMP).read_bytes())
        tables = [Path(table["file"]).name for table in stamp["tables"].values()]
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return []
    return _beside(folder / STAMP, STAMP, *tables) if stamp.get("format") == f"motiw-{kind}" else []


def _beside(anchor: Path, *patterns: str) -> list[Path]:
    return _like(anchor, *(file for pattern in patterns for file in anchor.parent.glob(pattern)))


def _like(anchor: Path, *files: Path) -> list[Path]:
    """Those files that look as they did when they were written along with `anchor`."""
    latest = anchor.stat().st_mtime + COPYING_SECONDS if anchor.exists() else 0
    return [file for file in files if _is_signed(file) and file.stat().st_mtime <= latest]


def _is_signed(path: Path) -> bool:
    return path.suffix in _SIGNATURES and holds(path, _SIGNATURES[path.suffix])


def holds(path: Path, pattern: bytes) -> bool:
    """Whether the start of a file matches."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return re.search(pattern, file.read(HEAD_BYTES)) is not None


def _is_uncorrected(doubtful: Path) -> bool:
    """The third column is the action, which the user fills in."""
    if not holds(doubtful, rb'\A"doubt","event","action"'):
        return False
    return all(row.split(b",")[2:3] == [b'""'] for row in doubtful.read_bytes().splitlines()[1:])
