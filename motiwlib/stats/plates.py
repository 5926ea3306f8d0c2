"""Sort a per-cell table into plates and wells, and check that the design can be analysed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from motiwlib.arrays import Flags, Floats, Integers
from motiwlib.compute import map_threads
from motiwlib.errors import MotiwError, listing, suggestion
from motiwlib.motility.names import SETTINGS
from motiwlib.wells import ROLES

MIN_TRACKS = 3
ONE_PLATE = "plate"
WELL_KEYS = ("plate", "well", "condition", "dose", "gene", "role")


@dataclass(frozen=True)
class Plate:
    """The cells of one plate, well by well: well `i` is columns `starts[i]` to `starts[i + 1]` of `values`."""

    wells: pd.DataFrame
    features: Sequence[str]
    values: Floats
    n_points: Floats | None
    starts: Integers
    is_control: Flags

    @cached_property
    def order(self) -> list[Integers]:
        """For each feature, the cells from lowest to highest. Both methods rank, so this is done once."""
        return list(map_threads(np.argsort, self.values))


def assign_roles(wells: pd.DataFrame, controls: Sequence[str]) -> NDArray[np.str_]:
    """Each row's role: negative where its condition is one of `controls`, else as given, else test."""
    given = wells["role"].fillna("").to_numpy(str) if "role" in wells else np.full(len(wells), "")
    roles = np.char.lower(np.char.strip(given)).astype("U20")
    roles[roles == ""] = "test"
    if unknown := set(roles) - set(ROLES):
        raise MotiwError(f"{listing(unknown, 1)} is not a role. {suggestion(min(unknown), ROLES)}")
    for control in controls:
        roles[_is_named(wells, control) & (roles != "empty")] = "negative"
    return roles


def condition_labels(table: pd.DataFrame) -> pd.Series:
    """Each row's condition, with its dose where it has one."""
    dose = (" at " + table["dose"].astype("str")).fillna("") if "dose" in table else ""
    return table["condition"].astype("str").fillna("control") + dose


def _is_named(wells: pd.DataFrame, name: str) -> Flags:
    """The wells of a condition, or of one dose of it, as in "taxol at 0". Case counts only where it decides."""
    conditions = wells["condition"].astype("str")
    if (exact := (conditions == name).to_numpy()).any():
        return exact
    loose = name.strip().lower()
    return ((conditions.str.lower() == loose) | (condition_labels(wells).str.lower() == loose)).to_numpy()


def check_controls(wells: pd.DataFrame, controls: Sequence[str]) -> None:
    """Stop unless every named control exists, and there is something to compare with it."""
    conditions = wells["condition"].dropna().unique()
    for control in controls:
        if not _is_named(wells, control).any():
            raise MotiwError(f"No well has the control condition {control!r}. {suggestion(control, conditions)}")
    if not (wells["role"] == "negative").any():
        raise MotiwError(
            "There are no control wells. Name the control condition with --control (control= in Python), or "
            f"give it the role 'negative' in the layout. The conditions are {listing(conditions)}."
        )
    if not wells["role"].isin(["test", "positive"]).any():
        remedy = "Name the control with its dose, as in 'taxol at 0'." if "dose" in wells else "Check the layout."
        raise MotiwError(f"Every well is a control or empty, so there is nothing to test. {remedy}")


def sort_into_wells(table: pd.DataFrame, controls: Sequence[str]) -> tuple[pd.DataFrame, Integers]:
    """One row per well, in order of plate and well, and the well of each row of `table`.

    Without a `plate` column all is one plate. Without a `well` column each movie is a well, or else each
    condition.
    """
    if "condition" not in table:
        raise MotiwError(
            f"There is no 'condition' column among {listing(table.columns)}. Give a layout, or name the "
            "column with --column condition=NAME."
        )
    keys = [key for key in (*WELL_KEYS, *SETTINGS, "well" if "well" in table else "movie_id") if key in table]
    # Cells of one well usually lie together, so only the first row of each run needs looking at.
    changes = np.arange(len(table)) == 0
    for key in set(keys):
        values = table[key].factorize()[0] if table[key].hasnans else table[key].array
        changes[1:] |= np.asarray(values[1:] != values[:-1])
    runs = _with_places(table[list(dict.fromkeys(keys))].iloc[np.flatnonzero(changes)].reset_index(drop=True))
    runs["role"] = roles = assign_roles(runs, controls)
    for key, needed in (("plate", roles != "empty"), ("well", roles != "empty"), ("condition", roles == "test")):
        if (blank := runs[key].isna() & needed).any():
            row = np.flatnonzero(changes)[blank.argmax()] + 1
            raise MotiwError(f"Row {row:,} of the cells has no {key}. Fill it in, or remove the row.")
    plate, well = (pd.factorize(runs[key], sort=True, use_na_sentinel=False)[0] for key in ("plate", "well"))
    _, first, well_of_run = np.unique(plate * len(runs) + well, return_index=True, return_inverse=True)
    _check_agreement(runs, first[well_of_run], np.unique(plate, return_index=True)[1][plate])
    wells = runs.iloc[first][[key for key in WELL_KEYS if key in runs]].reset_index(drop=True)
    return wells, well_of_run[np.cumsum(changes) - 1]


def _with_places(runs: pd.DataFrame) -> pd.DataFrame:
    """Keys as text, with a plate and a well for every row."""
    runs = runs.astype({key: "str" for key in runs if key not in SETTINGS and runs[key].dtype != "str"})
    if "plate" not in runs:
        runs["plate"] = ONE_PLATE
    if "well" not in runs:
        dose = (" " + runs["dose"]).fillna("") if "dose" in runs else ""
        runs["well"] = runs["movie_id"] if "movie_id" in runs else runs["condition"] + dose
    return runs


def _check_agreement(runs: pd.DataFrame, first_of_well: Integers, first_of_plate: Integers) -> None:
    for key in ("condition", "dose", "role", *SETTINGS):
        if key not in runs:
            continue
        first = first_of_plate if key in SETTINGS else first_of_well
        # Microscopes record the same interval with a little jitter.
        if key == "frame_interval":
            agrees = np.isclose(runs[key], runs[key].to_numpy()[first], rtol=0.01, equal_nan=True)
        else:
            codes = runs[key].factorize()[0]
            agrees = codes == codes[first]
        if agrees.all():
            continue
        odd, other = runs.iloc[agrees.argmin()], runs.iloc[first[agrees.argmin()]]
        values = f"{key.replace('_', ' ')}: {other[key]} and {odd[key]}"
        if key in SETTINGS:
            raise MotiwError(
                f"Plate {odd['plate']!r} has more than one {values}. Motility measured so differently cannot be "
                "compared. Correct the value, or give each group its own plate and controls."
            )
        raise MotiwError(
            f"Well {odd['well']!r} of plate {odd['plate']!r} has more than one {values}. Correct the layout, or "
            "add a plate column if these are different plates."
        )


def split_plates(
    table: pd.DataFrame, features: Sequence[str], controls: Sequence[str]
) -> tuple[pd.DataFrame, Iterator[Plate]]:
    """Every well, with `n_tracks`, `n_incomplete` and why it is `left_out` if it is; and the usable plates."""
    if missing := [name for name in features if name not in table]:
        raise MotiwError(f"Some plates lack the features {listing(missing)}. Measure all plates alike.")
    wells, well = sort_into_wells(table, controls)
    columns = [table[name].to_numpy(np.float64, na_value=np.nan) for name in features]
    n_points = table["n_points"].to_numpy(np.float64, na_value=np.nan) if "n_points" in table else None
    complete = np.logical_and.reduce([np.isfinite(column) for column in columns])
    if n_points is not None:
        complete &= n_points > 0
    counts = np.bincount(well[complete], minlength=len(wells))
    role, plate = wells["role"].to_numpy(str), wells["plate"].factorize(use_na_sentinel=False)[0]
    has_control = np.bincount(plate, (role == "negative") & (counts >= MIN_TRACKS)) > 0
    left_out = np.select(
        [role == "empty", counts < MIN_TRACKS, ~has_control[plate]],
        ["empty well", "too few tracks", "no control on the plate"],
        "",
    )
    wells = wells.assign(n_tracks=counts, n_incomplete=np.bincount(well) - counts, left_out=left_out)

    def plates() -> Iterator[Plate]:
        usable = np.flatnonzero(left_out == "")
        rows = np.flatnonzero(complete & (left_out == "")[well])
        rows = rows[np.argsort(well[rows], kind="stable")]
        done = 0
        for chosen in np.split(usable, np.flatnonzero(np.diff(plate[usable])) + 1) if len(usable) else ():
            starts = np.concatenate([[0], np.cumsum(counts[chosen])])
            cells, done = rows[done : done + starts[-1]], done + starts[-1]
            values = np.empty((len(columns), len(cells)))
            for column, row in zip(columns, values, strict=True):
                column.take(cells, out=row, mode="clip")
            lengths = None if n_points is None else n_points[cells]
            yield Plate(wells.iloc[chosen], features, values, lengths, starts, role[chosen] == "negative")

    return wells, plates()
