from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import motiwlib as mw
from motiwlib.simulate.stress import SCENARIOS, Scenario
from motiwlib.simulate.validation import score_screen, stress_summary, stress_test
from motiwlib.stats.design import Design
from motiwlib.stats.paper import control_splits, ks_distances, ks_log_p
from motiwlib.stats.plates import split_plates
from motiwlib.stats.rotation import rotation_p
from motiwlib.stats.verdict import adjust, harmonic_mean_p

seeds = st.integers(0, 10**6)


def cells(conditions, plates=1, n=40, seed=0, **shifts):
    """A well per condition named, on each plate. `shifts` move the feature `a` of those conditions."""
    rng = np.random.default_rng(seed)
    wells = pd.DataFrame(
        [(f"p{plate}", f"w{well:02}", name) for plate in range(plates) for well, name in enumerate(conditions)],
        columns=["plate", "well", "condition"],
    )
    table = wells.loc[wells.index.repeat(n)].reset_index(drop=True)
    table[["a", "b", "c"]] = rng.normal(size=(len(table), 3)) + rng.normal(0, 0.1, (len(wells), 3)).repeat(n, 0)
    return table.assign(a=table["a"] + table["condition"].map(shifts).fillna(0))


@given(seeds, st.booleans())
def test_ks_distances_match_scipy(seed, ties):
    table = cells(["ctl"] * 4 + ["x", "y"], n=25, seed=seed, x=1).sample(frac=0.8, random_state=seed)
    table["a"] = table["a"].round() if ties else table["a"]
    plate = next(split_plates(table, ["a"], ["ctl"])[1])
    splits, samples = control_splits(plate, seed), np.split(plate.values[0], plate.starts[1:-1])
    for well, split, distance in zip(*ks_distances(plate, 1, splits), strict=True):
        pooled = np.concatenate([samples[control] for control in range(4) if control not in splits[split]])
        assert distance[0] == pytest.approx(stats.ks_2samp(samples[well], pooled, method="asymp").statistic)


def test_ks_p_is_close_to_the_exact_one_and_never_underflows():
    rng = np.random.default_rng(0)
    test = stats.ks_2samp(rng.normal(0.3, 1, 150), rng.normal(size=900))
    assert ks_log_p(np.array(test.statistic), 150, 900) == pytest.approx(np.log(test.pvalue), rel=0.05)
    assert -1e5 < ks_log_p(np.array(1.0), 5000, 5000) < -1000


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30))
def test_adjustment_matches_scipy(p):
    assert adjust(np.array(p), np.ones(len(p), bool)) == pytest.approx(stats.false_discovery_control(p))


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_the_harmonic_mean_keeps_its_level(correlation):
    rng = np.random.default_rng(0)
    z = correlation**0.5 * rng.normal(size=(100_000, 1)) + (1 - correlation) ** 0.5 * rng.normal(size=(100_000, 18))
    p = harmonic_mean_p(2 * stats.norm.sf(np.abs(z)), np.full(18, 1 / 18))
    for level in (0.05, 0.005):
        assert 0.7 * level < np.mean(p <= level) < 1.25 * level


@given(seeds)
def test_the_fit_matches_dense_least_squares(seed):
    rng = np.random.default_rng(seed)
    wells = pd.DataFrame({"plate": np.repeat([0, 1, 2], 9), "well": np.tile(list("abcdefghi"), 3), "n_tracks": 9})
    wells["condition"] = np.where(wells["well"] < "c", "ctl", rng.choice(list("wxyz"), 27))
    design = Design(wells.assign(role=np.where(wells["condition"] == "ctl", "negative", "test")))
    values, variance = rng.normal(size=(27, 1)), rng.uniform(0.5, 2, (27, 1))
    matrix = np.hstack([np.eye(3)[design.plate], np.eye(design.n_groups)[design.group][:, 1:]]) / np.sqrt(variance)
    covariance = np.linalg.inv(matrix.T @ matrix)
    fit = design.fit(values, variance)
    assert fit.effect[1:] == pytest.approx((covariance @ matrix.T @ (values / np.sqrt(variance)))[3:])
    assert fit.variance[1:, 0] == pytest.approx(np.diag(covariance)[3:])
    assert fit.leverage[:, 0] == pytest.approx(np.diag(matrix @ covariance @ matrix.T))


@pytest.mark.parametrize("freedom", [1, 2, 4, 24, 200])
def test_rotation_p_is_uniform_under_any_covariance(freedom):
    draws = np.random.default_rng(0).normal(size=(4000, freedom + 1, 8)) * [9, 5, 3, 1, 1, 1, 0.3, 0.1]
    scatter = draws[:, 1:].transpose(0, 2, 1) @ draws[:, 1:]
    p = rotation_p(draws[None, :, 0], scatter, freedom)[0]
    assert np.mean(p < 0.05) == pytest.approx(0.05, abs=0.015)
    assert np.mean(p < 0.005) < 0.01


def test_in_one_dimension_it_is_students_t_test():
    draws = np.random.default_rng(0).normal(0.8, 1, 6)
    p = rotation_p(np.full((1, 1, 1), draws.mean() * 6**0.5), np.full((1, 1, 1), 6 * draws.var()), 5)
    assert p.item() == pytest.approx(stats.ttest_1samp(draws, 0).pvalue)


def test_one_plate_with_three_controls_finds_an_effect_with_its_interval():
    hits = mw.call_hits(cells(["DMSO"] * 3 + ["up"] * 3 + ["same"] * 3, up=1.2), control="dmso")
    assert hits.conditions[["condition", "hit", "change"]].to_numpy().tolist() == [
        ["up", True, "higher a"],
        ["same", False, ""],
    ]
    effect = hits.effects.set_index(["condition", "feature"]).loc["up", "a"]
    assert 0 < effect["low"] < 1.2 < effect["high"]
    assert list(hits.wells.columns[4:11]) == ["n_tracks", "p", "q", "hit", "top_feature", "effect", "flags"]


def test_small_designs_keep_their_level():
    p = [mw.call_hits(cells(["ctl"] * 3 + ["x"] * 3, seed=seed), "ctl").conditions["p"][0] for seed in range(100)]
    assert np.mean(np.array(p) < 0.05) <= 0.08


def test_it_says_when_no_hit_is_possible():
    hits = mw.call_hits(cells(["ctl", "x"], x=9), "ctl")
    assert not hits.conditions["hit"].any()
    assert hits.answer().startswith("No hit is possible")


def test_the_result_does_not_depend_on_row_order_or_on_streaming():
    table = cells(["ctl"] * 4 + list("xyz"), plates=3, x=0.6)
    whole, shuffled = mw.call_hits(table, "ctl"), mw.call_hits(table.sample(frac=1, random_state=0), "ctl")
    streamed = mw.call_hits((plate for _, plate in table.groupby("plate")), "ctl")
    for other in (shuffled, streamed):
        pd.testing.assert_frame_equal(other.conditions, whole.conditions, rtol=1e-3)


def test_one_wild_well_is_not_a_hit():
    table = cells(["ctl"] * 6 + list("uvwxyz"), plates=3)
    table.loc[(table["plate"] == "p0") & (table["condition"] == "x"), "a"] += 5
    assert not mw.call_hits(table, "ctl").conditions["hit"].any()


def test_roles_doses_and_genes(tmp_path):
    table = cells(["neg"] * 4 + ["pos", "si1", "si2", "si3", "si3", "blank"], plates=3, pos=3, si1=1, si2=1)
    table["role"] = table["condition"].map({"neg": "negative", "pos": "positive", "blank": "empty"})
    table["gene"] = table["condition"].map({"si1": "007", "si2": "007", "si3": "NA"})
    table["dose"] = table["well"].map({"w07": "1", "w08": "10"})
    hits = mw.call_hits(table)
    assert hits.conditions["q"].count() == 4
    assert hits.plates["n_recovered"].tolist() == [1, 1, 1]
    assert hits.genes[["gene", "hit", "n_hit_sirnas"]].to_numpy().tolist() == [["007", True, 2], ["NA", False, 0]]
    assert set(hits.wells["flags"][hits.wells["condition"] == "blank"]) == {"empty well"}
    hits.save(tmp_path)
    pd.testing.assert_frame_equal(mw.Hits.load(tmp_path).genes, hits.genes)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.replace("ctl", "DMSO"), "No well has the control condition 'ctl'"),
        (lambda t: t[(t["plate"] == "p0") | (t["condition"] != "ctl")], "no control well .* 'p1'"),
        (lambda t: t.drop(columns="condition"), "no 'condition' column"),
        (lambda t: t.assign(condition=t["condition"].mask(t["well"] == "w03")), "has no condition"),
        (lambda t: t.assign(well="A01"), "more than one condition"),
        (lambda t: t.assign(frame_interval=np.where(t["condition"] == "x", 5, 10)), "more than one frame interval"),
        (lambda t: t.drop(columns=["a", "b", "c"]).assign(track_id=1), "holds measurements"),
    ],
)
def test_a_broken_design_is_an_error(spoil, message):
    with pytest.raises(mw.MotiwError, match=message):
        mw.call_hits(spoil(cells(["ctl"] * 3 + ["x"], plates=2)), "ctl")


def test_bookkeeping_columns_are_not_tested():
    kept = ["Nuclei - Area [µm²]", "TRACK_MEAN_SPEED", "persistence time", "Displacement X", "Number of Spots"]
    kept += ["meandering_index", "grid"]
    skipped = ["X", "Y", "Position X [µm]", "Location_Center_X", "TRACK_X_LOCATION", "Plane", "Timepoint", "Elapsed"]
    skipped += ["Number_Object_Number", "Parent_Nuclei", "Cell: ObjectID", "ScreenID", "Repeat", "experiment_nb"]
    skipped += ["TRACK_INDEX"]
    table = cells(["ctl"] * 3 + ["x"] * 3)
    table[skipped] = np.arange(len(table))[:, None] + np.zeros(len(skipped))
    table[kept] = np.random.default_rng(0).normal(size=(len(table), len(kept)))
    hits = mw.call_hits(table, "ctl")
    assert (hits.features, hits.conditions["hit"].any()) == (["a", "b", "c", *kept], False)


def test_missing_values_and_constant_columns_are_dealt_with():
    table = cells(["ctl"] * 4 + ["x", "dead"], plates=3, x=1.5).assign(constant=1.0)
    table.loc[table["condition"] == "dead", "b"] = np.nan
    hits = mw.call_hits(table, "ctl")
    assert hits.conditions[["condition", "hit", "flags"]].to_numpy().tolist() == [
        ["x", True, ""],
        ["dead", False, "too few tracks"],
    ]
    assert "120 cells were left out" in hits.summary()


def test_shorter_or_fewer_tracks_are_flagged_but_not_called():
    screen = mw.simulate.screen(wells=48, hit_share=(0, 0), short_share=0.3, count_spread=0.1)
    features, short = screen.features(), set(screen.truth["condition"][screen.truth["track_length"] < 1])
    sparse = min(set(features["condition"]) - short - {"control"})
    features = features[(features["condition"] != sparse) | (features.index % 4 == 0)]
    conditions = mw.call_hits(features).conditions.set_index("condition")
    assert not conditions["hit"].any()
    assert set(conditions.index[conditions["flags"].str.contains("shorter tracks")]) == short
    assert "fewer cells" in conditions["flags"][sparse]
    assert mw.call_hits(features.drop(columns="n_points")).conditions["hit"].sum() >= len(short)


def test_stress_scenarios():
    usual = Scenario(conditions=188, hits=19)
    scenarios = {name: replace(scenario, conditions=188, hits=19) for name, scenario in SCENARIOS.items()}
    scenarios |= {
        "few cells": replace(usual, affected=0.15, shift=(3, 3)),
        "spread": replace(usual, affected=0, spread=1.5),
    }
    scenarios |= {"follow-up": replace(usual, hits=150), "three hits": replace(usual, hits=3)}
    summary = stress_summary(stress_test(range(2), scenarios, ["default"]))
    assert summary["power"].min() >= 0.85
    assert summary["fdr"].mean() <= 0.05


def test_the_papers_simulation():
    scores = score_screen(mw.simulate.screen(layouts=3, wells=96)).set_index(["method", "task"])
    assert (scores.loc["default", ["recall", "precision"]] >= 93).all(axis=None)
    assert (scores.loc["paper", "recall"] >= 75).all()


def test_relabelled_real_wells_are_a_null(data):
    folder = data / "screens/muscle-fgf2"
    features = mw.track_features(mw.read_tracks(folder / "tracks.csv.gz")).merge(mw.read_layout(folder / "layout.csv"))
    assert "confounded with plate position" in mw.call_hits(features, "none").conditions["flags"][0]
    features = features[features["condition"] == "FGF2"].drop(columns="condition")
    wells, calls = features[["plate", "well"]].drop_duplicates(), 0
    for seed in range(200):
        turn = wells.sample(frac=1, random_state=seed).groupby("plate").cumcount()
        relabelled = features.merge(wells.assign(condition=(turn % 2).map({0: "a", 1: "b"})))
        calls += mw.call_hits(relabelled, "a").conditions["hit"][0]
    assert calls <= 18
