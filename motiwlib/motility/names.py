"""The columns of the feature table, and how to speak of them."""

from typing import NamedTuple


class Wording(NamedTuple):
    """A feature's unit, in terms of {space} and {time}, and what a lower and a higher value mean."""

    unit: str
    lower: str
    higher: str


WORDING = {
    "mean_speed": Wording("{space}/{time}", "slower", "faster"),
    "directionality": Wording("", "less straight", "straighter"),
    "persistence_time": Wording("{time}", "less persistent", "more persistent"),
    "diffusion_coefficient": Wording("{space}²/{time}", "less diffusive", "more diffusive"),
    "diffusion_adequation": Wording("", "less like diffusion", "more like diffusion"),
    "movement_type": Wording("", "more confined", "more directed"),
    "ball_number_1": Wording("", "slower", "faster"),
    "ball_number_2": Wording("", "less far-ranging", "more far-ranging"),
    "entropy_1": Wording("", "slower", "faster"),
    "entropy_2": Wording("", "less far-ranging", "more far-ranging"),
    "convex_hull_area": Wording("{space}²/frame", "less far-ranging", "more far-ranging"),
    "effective_length": Wording("{space}", "less far-ranging", "more far-ranging"),
    "effective_speed": Wording("{space}/√{time}", "less far-ranging", "more far-ranging"),
    "largest_move": Wording("{space}", "fewer sudden runs", "more sudden runs"),
    "straightness": Wording("", "less straight", "straighter"),
    "curvature": Wording("", "less curved", "more curved"),
    "msd": Wording("{space}²", "slower", "faster"),
    "turning_angle": Wording("rad", "turning less", "turning more"),
}
FEATURES = tuple(WORDING)
PAPER_FEATURES = FEATURES[3:]
KEYS = ("movie_id", "replicate", "plate", "well", "field", "condition", "dose", "gene", "role")
# How a row was measured. Tables that differ in these cannot be compared.
SETTINGS = ("space_unit", "frame_interval", "ball_radii")


def axis_label(feature: str, space: str = "", time: str = "") -> str:
    """A feature's name with its unit, where the units are known."""
    unit = WORDING[feature].unit.format(space=space, time=time) if feature in WORDING and space else ""
    name = "MSD" if feature == "msd" else feature.replace("_", " ")
    return f"{name} ({unit})" if unit else name


def change_in_words(feature: str, effect: float) -> str:
    wording = WORDING.get(feature, Wording("", f"lower {feature}", f"higher {feature}"))
    return wording.higher if effect > 0 else wording.lower
