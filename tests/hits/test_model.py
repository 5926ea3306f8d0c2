"""The statistics, against scipy and against their formulas written out."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from motiwlib.hits import model
from motiwlib.hits.design import Design
from motiwlib.hits.measures import fit_furth

seeds = st.integers(0, 10**6)


def design(plates, conditions, wells):
    rows = [(f"p{p}", f"w{c}-{w}", f"c{c}") for p in range(plates) for c in range(conditions + 1) for w in range(wells)]
    table = pd.DataFrame(rows, columns=["plate", "well", "condition"])
    return Design(
        table.assign(role=np.where(table["condition"] == "c0", "negative", "test")), np.full(len(table), 50.0)
    )


@given(seeds, st.integers(2, 8))
def test_without_its_prior_it_is_the_paired_t_test(seed, plates):
    values = np.random.default_rng(seed).normal(size=(plates, 2, 3))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model, "PRIOR_DF", 1e-12)
        found = model.estimate(design(plates, 1, 3), values.reshape(-1, 1), np.ones(1), np.ones(1))
    paired = stats.ttest_rel(*values.mean(2).T[::-1])
    assert found.p()[1, 0] == pytest.approx(paired.pvalue)
    assert found.effect[1, 0] + found.margin()[1, 0] == pytest.approx(paired.confidence_interval().high)


@given(seeds)
def test_with_it_the_variance_is_moderated_as_in_limma(seed):
    values = np.random.default_rng(seed).normal(0, 0.1, (4, 2))
    found = model.estimate(design(4, 1, 1), values.reshape(-1, 1), np.array([0.4]), np.array([0.08]))
    d, of_wells = values[:, 1] - values[:, 0], 2 * 0.4**2 * (1 / 50 + 0.02)
    variance = (3 * (0.08**2 + of_wells) + 3 * d.var(ddof=1)) / 6
    assert found.p()[1, 0] == pytest.approx(2 * stats.t.sf(abs(d.mean()) / np.sqrt(variance / 4), 6))


@pytest.mark.parametrize("replicate_sd", [0, 0.3])
def test_a_screen_teaches_the_prior_and_the_intervals_cover(replicate_sd):
    rng, layout = np.random.default_rng(0), design(3, 200, 2)
    response = rng.normal(0, replicate_sd, (3, 201, 1, 8)) * (np.arange(201) > 0)[:, None, None]
    values = (response + rng.normal(0, 0.1, (3, 201, 2, 8))).reshape(-1, 8)
    found = model.estimate(layout, values, np.full(8, 0.5), np.full(8, 0.08))
    assert np.median(found.error[1:]) == pytest.approx(np.sqrt((replicate_sd**2 + 0.01) / 3), rel=0.15)
    assert np.mean(np.abs(found.effect[1:]) < found.margin()[1:]) > 0.92


@given(st.floats(1, 12))
def test_furths_formula_is_solved(persistence):
    first, second, last = (3 * (t - persistence * (1 - np.exp(-t / persistence))) + 7 for t in (1, 2, 9))
    late = (last - first) / 8
    fit = fit_furth(np.log([late / (second - first)]), np.array([9.0]))
    found = np.exp(
        [fit.persistence[0], np.log(late) + fit.coefficient[0], np.log(second - first) + fit.squared_step[0]]
    )
    assert found == pytest.approx([persistence, 3, first - 7], rel=0.01)
