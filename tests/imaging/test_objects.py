import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage, stats
from skimage import feature, measure, morphology

import motiwlib as mw
from motiwlib.imaging import descriptors, haralick
from motiwlib.imaging.objects import FEATURES, IMAGE_FEATURES, measure_frame
from motiwlib.validation.masks import match_counts


@pytest.fixture(scope="module")
def blobs():
    """Irregular objects, some on the border, on a textured image."""
    rng = np.random.default_rng(0)
    solid = ndimage.binary_fill_holes(ndimage.gaussian_filter(rng.normal(size=(120, 150)), 5) > 0.04)
    labels = ndimage.label(ndimage.binary_opening(solid, iterations=3), np.ones((3, 3)))[0]
    image = (ndimage.gaussian_filter(rng.normal(size=labels.shape), 1) * 400 + 33_000).astype(np.uint16)
    assert labels.max() >= 6
    return labels, image, mw.measure_objects(labels, image, "all")


@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=3, min_side=2, max_side=7), elements=st.integers(0, 3)))
def test_quick_features_match_scikit_image(labels):
    image = np.random.default_rng(0).integers(0, 60_000, labels.shape)
    found, regions = measure_frame(labels, image), measure.regionprops(labels, image)
    assert found["label"].tolist() == [region.label for region in regions]
    for k, region in enumerate(regions):
        assert [found[axis][k] for axis in "zyx"[-labels.ndim :]] == pytest.approx(region.centroid)
        assert found["area"][k] == region.area
        assert found["major_axis"][k] == pytest.approx(region.axis_major_length, abs=1e-6)
        ours = [found[f"{name}_intensity"][k] for name in ("mean", "max", "std")]
        assert ours == pytest.approx([region.intensity_mean, region.intensity_max, region.intensity_std])


def test_shape_features_match_scikit_image(blobs):
    labels, _, table = blobs
    for row, region in zip(table.itertuples(), measure.regionprops(labels), strict=True):
        assert row.minor_axis == pytest.approx(region.axis_minor_length)
        assert row.eccentricity == pytest.approx(region.eccentricity, abs=1e-6)
        # scikit-image measures the angle from the y axis.
        assert np.cos(row.orientation + region.orientation) * row.eccentricity == pytest.approx(0, abs=1e-6)
        assert (row.convex_area, row.solidity) == pytest.approx((region.area_convex, region.solidity))
        assert row.extent == pytest.approx(region.extent)
        assert row.perimeter == pytest.approx(region.perimeter, rel=0.01)
        assert row.max_feret == pytest.approx(region.feret_diameter_max, abs=0.5)
        hu = [getattr(row, f"hu_{n}") for n in range(1, 8)]
        assert np.abs(hu) == pytest.approx(np.abs(region.moments_hu), abs=1e-12)
        opened = morphology.opening(np.pad(region.image, 4), morphology.disk(3))
        assert row.thin_r3 == pytest.approx(1 - opened.sum() / region.area)


def test_intensity_features_match_scipy_and_scikit_image(blobs):
    labels, image, table = blobs
    for row in table.itertuples():
        own = labels == row.label
        values = image[own].astype(float)
        assert (row.q1_intensity, row.median_intensity) == pytest.approx(np.quantile(values, [0.25, 0.5]))
        assert (row.skewness, row.kurtosis) == pytest.approx((stats.skew(values), stats.kurtosis(values)))
        relief = np.where(own, image - values.min(), 0) / (values - values.min()).mean()
        region = measure.regionprops(own.astype(int), relief)[0]
        assert row.weighted_hu_1 == pytest.approx(region.moments_weighted_hu[0], rel=1e-4)
        assert row.mass_shift == pytest.approx(
            np.hypot(*np.subtract(region.centroid_weighted, region.centroid)), abs=1e-4
        )
        eroded = morphology.erosion(np.where(own, relief, 1e9), morphology.disk(2), mode="ignore")
        opened = morphology.dilation(np.where(own, eroded, 0), morphology.disk(2), mode="ignore")
        assert row.opening_r2 == pytest.approx(1 - opened[own].mean(), abs=1e-5)
        assert 0 < row.closing_r1 < row.closing_r7


@pytest.mark.parametrize("distance", [1, 2])
def test_haralick_matches_the_definitions_on_scikit_images_matrices(blobs, distance):
    labels, image, table = blobs
    levels = haralick.grey_levels(labels == 1, image.astype(np.float32))
    steps = [(distance * np.hypot(1, turn % 2), turn * np.pi / 4) for turn in range(4)]
    rows = []
    for length, angle in steps:
        counts = feature.graycomatrix(levels, [length], [angle], 33, symmetric=True)[1:, 1:]
        named = ("ASM", "contrast", "correlation", "variance", "homogeneity")
        p = counts[:, :, 0, 0] / counts.sum()
        i, j = np.indices(p.shape) + 1
        sums, gaps = (
            stats.rv_discrete(values=(np.arange(65), np.bincount(k.flat, p.flat, 65))) for k in (i + j, abs(i - j))
        )
        joint, single = stats.entropy(p.ravel(), base=2), stats.entropy(p.sum(0), base=2)
        independent = stats.entropy(np.outer(p.sum(0), p.sum(0)).ravel(), base=2)
        rows.append(
            [feature.graycoprops(counts, name)[0, 0] for name in named]
            + [sums.mean(), sums.var(), sums.entropy() / np.log(2), joint, gaps.var(), gaps.entropy() / np.log(2)]
            + [(joint - independent) / single, np.sqrt(1 - np.exp(-2 * (independent - joint)))]
        )
    ours = table.loc[0, descriptors.GROUPS[f"haralick_d{distance}"].names].to_numpy(float)
    assert ours == pytest.approx([*np.mean(rows, axis=0), *np.ptp(rows, axis=0)])


def test_a_notched_bar_has_known_widths_and_one_concavity():
    labels = np.zeros((30, 50), int)
    labels[5:15, 5:45] = 3
    labels[5:10, 20:26] = 0
    row = mw.measure_objects(labels, features=["hull", "orientation"]).iloc[0]
    assert (row.min_feret, row.convex_area, row.concavities, row.largest_concavity) == (10, 400, 1, 30 / 370)
    assert row.orientation == pytest.approx(0, abs=0.02)


def test_only_the_groups_that_are_needed_are_computed(blobs, monkeypatch):
    labels, image, table = blobs
    for name, group in descriptors.GROUPS.items():
        if name != "hull":
            monkeypatch.setitem(descriptors.GROUPS, name, group._replace(measure=None))
    found = mw.measure_objects(labels, image, ["solidity", "area"])
    pd.testing.assert_frame_equal(found, table[["frame", "label", "x", "y", "solidity", "area"]])


@given(arrays(np.uint8, (5, 6), elements=st.integers(0, 4)))
def test_every_feature_is_finite_for_scraps_and_flat_images(labels):
    found = measure_frame(labels, labels * 7, "all")
    assert set(FEATURES) < set(found)
    assert all(np.isfinite(values).all() for values in found.values())


@pytest.mark.parametrize(("dtype", "factor"), [(np.int64, 10**15), (np.uint64, 10**15), (np.float32, 1000)])
def test_label_values_do_not_matter(blobs, dtype, factor):
    labels, _, table = blobs
    found = mw.measure_objects(labels.astype(dtype) * factor)
    assert found["label"].tolist() == [label * factor for label in table["label"]]
    assert found["x"].tolist() == table["x"].tolist()


@pytest.mark.parametrize("value", [True, np.uint8(1), np.uint8(255)])
def test_black_and_white_masks_get_one_object_per_piece(blobs, value):
    labels, _, table = blobs
    found = mw.measure_objects([np.zeros_like(labels, type(value)), (labels > 0) * value])
    assert sorted(found["area"]) == sorted(table["area"])
    assert set(found["frame"]) == {1}


def test_all_means_all_that_apply(blobs):
    assert IMAGE_FEATURES.isdisjoint(mw.measure_objects(blobs[0], features="all"))
    assert "z" in mw.measure_objects(blobs[0][None, None].repeat(2, axis=1), features="all")


@pytest.mark.parametrize(
    ("masks", "movie", "features", "message"),
    [
        (np.full((1, 4, 4), 0.5), None, None, "fractional"),
        (np.full((1, 4, 4), -1), None, None, "negative"),
        (np.ones((2, 4, 4), int), np.ones((3, 4, 4)), None, "2 frames and the movie 3"),
        (np.ones((2, 4, 4), int), np.ones((2, 4, 5)), None, "masks were made from"),
        (np.ones((4, 4), int), None, ["solidty"], "Did you mean 'solidity'"),
        (np.ones((4, 4), int), None, ["contrast_d1"], "Give the movie"),
        (np.ones((1, 4, 4, 4), int), None, ["hull"], "for 2D masks"),
    ],
)
def test_bad_requests_are_explained(masks, movie, features, message):
    with pytest.raises(mw.MotiwError, match=message):
        mw.measure_objects(masks, movie, features)


def test_matches_need_more_than_half_overlap():
    truth = np.array([[1, 1, 1, 0, 2, 2, 2, 2, 0, 3]])
    found = np.array([[0, 7, 7, 0, 8, 8, 9, 9, 0, 0]])
    assert match_counts(found, truth) == (1, 2, 2)
