"""A screen of any size that takes no disk, because every well is a link to one movie."""

from pathlib import Path

import pandas as pd

import motiwlib as mw
from motiwlib.wells import well_name


def linked_screen(folder: Path, plates: int, wells: int, **movie: object) -> tuple[Path, Path]:
    """The folder of movies and the layout. `movie` holds the settings of the one simulated movie."""
    mw.write_movie(mw.simulate.movie(**movie).images, folder / "movie.tif")
    places = [(f"P{plate:03}", well_name(*divmod(well, 24))) for plate in range(plates) for well in range(wells)]
    for plate, well in places:
        (folder / "movies" / plate).mkdir(parents=True, exist_ok=True)
        (folder / "movies" / plate / f"{well}.tif").symlink_to(folder / "movie.tif")
    layout = pd.DataFrame(places, columns=["plate", "well"])
    is_control = layout.index % wells < 4
    layout.assign(condition=layout["well"].mask(is_control, "control")).to_csv(folder / "layout.csv", index=False)
    return folder / "movies", folder / "layout.csv"
