"""Plate layouts for simulated screens, and the folder they are saved in."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from motiwlib.errors import MotiwError
from motiwlib.hits.geometry import PLATE_SHAPES
from motiwlib.storage import Output, PathLike, atomic_folder, save_json
from motiwlib.wells import well_name

CONTROL = "control"
# Written beside simulated data with its settings, so that a report can say what it is looking at.
SIMULATED = "simulated.json"
SIMULATED_NOTE = "These tracks are simulated."


def is_simulated(data: Path, notes: Iterable[str]) -> bool:
    """Tracks carry a note wherever they are copied. Movies cannot, and are known by their folder."""
    # Real data may lie beside a simulation, in a folder that it did not write.
    written = Output(data.parent, "simulation").listed()
    marked = (data / SIMULATED).is_file() or any(name.startswith(f"{data.name}/") for name in written)
    return marked or any(SIMULATED_NOTE in note for note in notes)


def plate_layout(conditions: int, controls: int, replicates: int, number: int = 0) -> pd.DataFrame:
    """Replicate plates of one layout, with the controls spread over the plate.

    Conditions are named like siRNAs, two to a gene. `number` counts the layouts of a screen, from 0.
    """
    n_wells, most = conditions + controls, PLATE_SHAPES[-1][0] * PLATE_SHAPES[-1][1]
    if min(conditions, controls, replicates) < 1 or n_wells > most:
        raise MotiwError(f"A screen needs a replicate, a control and a condition, and at most {most} wells a plate.")
    columns = next(columns for rows, columns in PLATE_SHAPES if rows * columns >= n_wells)
    # The golden ratio keeps the controls from lining up in one column.
    spots = (np.arange(controls) + (0.5 + 0.618 * np.arange(controls)) % 1) * n_wells / controls
    is_control = np.isin(
        np.arange(n_wells), np.maximum.accumulate(spots.astype(int) - np.arange(controls)) + np.arange(controls)
    )
    genes, letters = np.divmod(number * conditions + np.cumsum(~is_control) - 1, 2)
    plate = pd.DataFrame(
        {
            "well": [well_name(*divmod(index, columns)) for index in range(n_wells)],
            "condition": [f"si{gene + 1:03}{'ab'[letter]}" for gene, letter in zip(genes, letters, strict=True)],
            "gene": [f"GENE{gene + 1:03}" for gene in genes],
            "role": "test",
        }
    )
    plate.loc[is_control, ["condition", "gene", "role"]] = CONTROL, None, "negative"
    copies = [plate.assign(plate=f"P{number + 1:03}-{replicate + 1}") for replicate in range(replicates)]
    return pd.concat(copies, ignore_index=True)[["plate", *plate.columns]]


@contextmanager
def simulation_folder(path: PathLike, data: str, settings: Mapping[str, Any]) -> Iterator[Path]:
    """Yield the folder for a screen's `data` folder, `layout.csv` and `truth.csv`, and add its settings."""
    with atomic_folder(path, "simulation", [data, "layout.csv", "truth.csv", SIMULATED]) as partial:
        yield partial
        save_json(partial / SIMULATED, "simulation", 1, settings)
