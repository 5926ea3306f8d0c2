import numpy as np
import pandas as pd
import pytest

import motiwlib as mw
from motiwlib.simulate.screens import with_movement
from motiwlib.simulate.stress import Scenario


def test_movements_have_the_stated_steps_and_turns():
    features = with_movement(mw.simulate.movements(400))
    kinds = features.groupby("movement")[["mean_speed", "turning_angle"]].median()
    step_in_pixels = kinds["mean_speed"] * 30 / 0.645
    assert step_in_pixels[["random", "fast"]].tolist() == pytest.approx([3.3, 5.5], rel=0.02)
    assert np.degrees(kinds["turning_angle"]["curved"]) == pytest.approx(50, abs=2)
    assert features["n_points"].median() == pytest.approx(36, abs=2)


def test_a_screen_is_seeded_and_its_wells_have_their_mix():
    screen = mw.simulate.screen(layouts=2, replicates=1, wells=48, seed=3)
    features = screen.features()
    pd.testing.assert_frame_equal(features, mw.simulate.screen(layouts=2, replicates=1, wells=48, seed=3).features())
    random = (features["movement"] == "random").groupby(features.merge(screen.truth)["hit"]).mean()
    assert random[False] == pytest.approx(0.8, abs=0.02)
    assert 0.45 < random[True] < 0.68


def test_faults_show_in_the_tracks():
    tracks = mw.simulate.screen(tracks=30, hit_share=(0, 0), gaps=0.1, edge_effect=0.4).plate(0)
    assert tracks.counts()["gaps"] / len(tracks.links) == pytest.approx(0.1, abs=0.01)
    speed = mw.track_features(tracks).groupby("well")["mean_speed"].mean()
    assert speed["A02":"A11"].mean() / speed["D02":"D11"].mean() == pytest.approx(np.exp(0.4), rel=0.05)


def test_power_grows_with_replicates_and_is_nil_without_an_effect():
    pilot = mw.simulate.screen(wells=30, tracks=60, hit_share=(0, 0), well_effect=0.05).plate(0)
    design = {"choices": {"replicates": (2, 6)}, "screens": 6, "cells": 30, "conditions": 8, "hits": 2}
    power = mw.simulate.plan_power(pilot, speed_ratio=1.25, **design)["power"]
    assert power[0] < 0.6 < 0.9 < power[2]
    assert mw.simulate.plan_power(pilot, speed_ratio=1.25, replicate_sd=0.25, **design)["power"][2] < 0.6
    assert mw.simulate.plan_power(pilot, speed_ratio=1, **design | {"screens": 20})["power"].max() < 0.1


def test_saving_again_replaces_the_plates_and_nothing_else(tmp_path):
    mw.simulate.screen(replicates=2, wells=10, tracks=5).save(tmp_path)
    (tmp_path / "movies").mkdir()
    tracks = mw.simulate.screen(replicates=1, wells=10, tracks=5).save(tmp_path)
    assert [plate.name for plate in tracks.iterdir()] == ["P001-1"]
    assert (tmp_path / "movies").exists()
    (tmp_path / "movies/A01.tif").write_text("real")
    with pytest.raises(mw.MotiwError, match="holds other files"):
        mw.simulate.movie_screen().save(tmp_path)


def test_the_screens_give_their_truth_alike():
    screens = [
        mw.simulate.screen(wells=28, hit_share=(0.2, 0.2)),
        mw.simulate.movie_screen(hits=2),
        mw.simulate.stress_screen(Scenario(conditions=10, hits=4, tracks=5)),
    ]
    for screen in screens:
        assert list(screen.layout) == ["plate", "well", "condition", "gene", "role"]
        assert len(screen.planted) == 4
        assert screen.truth["hit"].sum() == 4 * 3
