"""A tracking model: what scores the hypotheses. It is stored as plain arrays."""

import functools
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np

from motiwlib.errors import MotiwError
from motiwlib.storage import PathLike, atomic_file
from motiwlib.tracking.network import Network

FORMAT = "motiw-tracking-model"
FORMAT_VERSION = 1
DEFAULT_FILE = Path(__file__).with_name("default_model.npz")

Method = Literal["network", "paper"]


@dataclass(frozen=True, eq=False, repr=False)
class TrackingModel:
    """Get one from `TrackingModel.default()`, `train_tracker` or `load`.

    `networks` score each kind of hypothesis; the paper's are linear, over the object `features` named here,
    and consider what lies within `reach`: of a move, between the members of a group, and from hub to group.
    `repair` says whether merges and splits made by segmentation faults are undone unless `track` is told.
    """

    method: Method
    networks: dict[str, Network]
    repair: bool = True
    features: tuple[str, ...] = ()
    reach: tuple[float, ...] = ()
    description: str = ""

    @classmethod
    @functools.cache
    def default(cls) -> Self:
        return cls.load(DEFAULT_FILE)

    def save(self, path: PathLike, *, inputs: Iterable[PathLike | None] = ()) -> None:
        """Write one file in numpy's npz format, without overwriting any of `inputs`."""
        arrays = {f"{name}/{k}": array for name, net in self.networks.items() for k, array in enumerate(net.arrays())}
        details = {
            name: np.array(getattr(self, name)) for name in ("method", "repair", "features", "reach", "description")
        }
        with atomic_file(path, inputs) as partial, partial.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, format=FORMAT, version=FORMAT_VERSION, **details, **arrays)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        try:
            with Path(path).open("rb") as file:
                stored = dict(np.lib.npyio.NpzFile(file))
            kind, version = stored["format"], stored["version"]
            if kind != FORMAT:
                raise KeyError("format")
            if version <= FORMAT_VERSION:
                parts: dict[str, list[np.ndarray]] = {}
                for key in filter(lambda key: "/" in key, stored):
                    parts.setdefault(key.partition("/")[0], []).append(stored[key])
                networks = {name: Network.from_arrays(arrays) for name, arrays in parts.items()}
                features, reach = (tuple(stored[name].tolist()) for name in ("features", "reach"))
                return cls(
                    stored["method"].item(),
                    networks,
                    bool(stored["repair"]),
                    features,
                    reach,
                    str(stored["description"]),
                )
        except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise MotiwError(
                f"{path} cannot be read as a tracking model ({error}). Give a file that `motiw train` wrote."
            ) from error
        raise MotiwError(
            f"{path} has format version {version}, and this MotIW reads up to {FORMAT_VERSION}. Upgrade MotIW."
        )

    def __repr__(self) -> str:
        return f"TrackingModel ({self.method}): {self.description}"
