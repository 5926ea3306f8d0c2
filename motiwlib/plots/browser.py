"""A small JupyterLab widget that browses a screen by plate, well and track."""

import io

import ipywidgets as widgets
from PIL import Image

from motiwlib.plots.trajectories import movie_pictures
from motiwlib.screen.results import ScreenResults

SHOWN = ("n_points", "mean_speed", "directionality", "persistence_time", "movement_type", "cluster")


def browse(results: ScreenResults) -> widgets.VBox:
    """Choose a plate, a well's movie and a track; see the tracks over the movie, and that track's features.

    Parameters
    ----------
    results : ScreenResults

    Returns
    -------
    ipywidgets.VBox

    Examples
    --------
    >>> import motiwlib as mw
    >>> data = mw.simulate.screen(replicates=1, wells=6, controls=3, tracks=8).save("example")
    >>> results = mw.run_screen(data, "example/layout.csv", out="results", workers=1)
    >>> widget = mw.plots.browse(results)
    """
    described = results.movies[results.movies["kept"] > 0]
    plate, well, track = (widgets.Dropdown(description=name) for name in ("Plate", "Well", "Track"))
    picture, about = widgets.Image(format="png", layout={"max_width": "760px"}), widgets.Label()

    def choose_plate(_: object) -> None:
        wells = results.wells[results.wells["plate"] == plate.value]
        movies = results.movies_of(wells).merge(wells[["well", "hit"]])
        field = (", field " + movies["field"]).fillna("") if "field" in movies else ""
        labels = (
            movies["well"] + field + ": " + results.hits.labels(movies) + movies["hit"].map({True: " (hit)", False: ""})
        )
        well.options = list(zip(labels, movies["movie_id"], strict=True))
        well.index = 0

    def choose_well(_: object) -> None:
        if well.value is not None:
            track.options = ["all", *results.features_of([well.value])["movie_track"].tolist()]
            track.index = 0
            draw(None)

    def draw(_: object) -> None:
        if track.value is None:
            return
        features, only = results.features_of([well.value]), None if track.value == "all" else track.value
        png = io.BytesIO()
        movie = described[described["movie_id"] == well.value]
        Image.fromarray(movie_pictures(results, movie, 760, only)[well.value]).save(png, format="png")
        picture.value = png.getvalue()
        rows = features if only is None else features[features["movie_track"] == only]
        medians = rows.filter(SHOWN[:-1] if only is None else SHOWN).median()
        lead = f"Medians of {len(rows)} tracks" if only is None else f"Track {only}"
        about.value = f"{lead} ({', '.join(results.units)}): " + ", ".join(
            f"{name} {value:.3g}" for name, value in medians.items()
        )

    for control, react in ((plate, choose_plate), (well, choose_well), (track, draw)):
        control.observe(react, "value")
    plate.options = described["plate"].unique().tolist()
    plate.index = 0
    return widgets.VBox([widgets.HBox([plate, well, track]), about, picture])
