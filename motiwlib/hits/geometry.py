"""Where wells lie on their plate."""

import numpy as np
import pandas as pd

from motiwlib.arrays import Flags, Integers
from motiwlib.wells import well_position

PLATE_SHAPES = ((2, 3), (3, 4), (4, 6), (6, 8), (8, 12), (16, 24), (32, 48))


def grid_positions(wells: pd.Series) -> Integers | None:
    """Row and column of each well, or None unless every name is a plate position."""
    codes, names = wells.factorize()
    positions = [well_position(name) for name in names.tolist()]
    return None if None in positions or not positions else np.array(positions)[codes]


def plate_shape(positions: Integers) -> tuple[int, int]:
    """The smallest standard plate that holds these positions."""
    return next(shape for shape in PLATE_SHAPES if (positions.max(0) < shape).all())


def on_edge(positions: Integers) -> Flags:
    return ((positions == 0) | (positions == np.array(plate_shape(positions)) - 1)).any(axis=1)
