from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.morphology import reconstruction as their_reconstruction
from sklearn.cluster import MeanShift

from motiwlib import MotiwError, Movie
from motiwlib.calibration import Calibration
from motiwlib.embryo.paper import particles, trace_with_particles
from motiwlib.embryo.paper.h_dome import dome_centres, h_dome, reconstruction
from motiwlib.simulate.embryos import embryo
from motiwlib.simulate.lineages import lineage
from motiwlib.validation.lineage_baseline import link_with_laptrack, trace_with_baseline
from motiwlib.validation.lineage_scores import errors_by_stage


@pytest.fixture(scope="module")
def rendered():
    movie, truth = embryo(lineage(26, frame_interval=2, seed=5), voxel_size=(1, 0.4, 0.4), seed=5)
    return replace(movie, read_frame=list(movie).__getitem__), truth


def balls(frames):
    """A movie of nuclei of radius 2 µm at the given x in each frame."""
    z, y, x = np.indices((12, 40, 80)) * np.array([1, 0.4, 0.4])[:, None, None, None]
    stacks = [sum(np.exp(-((((z - 6) ** 2 + (y - 8) ** 2 + (x - at) ** 2) / 4) ** 3)) for at in xs) for xs in frames]
    noisy = np.random.default_rng(0).poisson(10 + 60 * np.array(stacks))
    return Movie.of(noisy).calibrated(0.4, z_step=1.0)


@given(st.lists(st.integers(1, 12), min_size=2, max_size=3), st.integers(2, 40), st.integers(0, 999))
def test_reconstruction_matches_scikit_image(shape, levels, seed):
    rng = np.random.default_rng(seed)
    mask = rng.integers(0, levels, shape).astype(np.float32)
    marker = mask - rng.integers(0, levels, shape).astype(np.float32)
    faces = np.abs(np.indices((3,) * len(shape)) - 1).sum(axis=0) <= 1
    assert np.array_equal(reconstruction(marker, mask), their_reconstruction(marker, mask, footprint=faces))


def test_domes_have_one_height_whatever_the_peak():
    image = np.array([[[0, 9, 0, 1, 0, 4, 5, 0]]], np.float32)
    assert h_dome(image, 2).ravel().tolist() == [0, 2, 0, 1, 0, 1, 2, 0]
    assert dome_centres(image, 2, 1.5)[:, 2].tolist() == [1, 6]


@given(st.integers(0, 999))
def test_the_likelihood_is_equation_7(seed):
    rng = np.random.default_rng(seed)
    voxel, stack = np.array([1, 0.4, 0.4]), balls([[3]])[0].astype(np.float32)
    state = np.array([6, 8, 3, 2]) + rng.normal(0, [0.8, 0.8, 0.8, 0.2])
    axes = np.array([np.hypot(state[3], particles.AXIAL_BLUR), state[3], state[3]])
    distance = np.linalg.norm((np.moveaxis(np.indices(stack.shape), 0, -1) * voxel - state[:3]) / axes, axis=-1)
    centre, inside = (stack[distance <= share].astype(float) for share in (particles.CENTRE, 1))
    outside = stack[(distance > 1) & (distance <= particles.OUTSIDE)].astype(float)
    contrast = inside.mean() - outside.mean()
    allowed = contrast > 0 and centre.mean() >= inside.mean() - particles.CENTRE_SLACK * contrast
    expected = allowed * contrast**2 / (inside.var() / inside.size + outside.var() / outside.size)
    assert particles.Observation.of(stack, voxel).measure(state[None])[0] == pytest.approx([expected])


def test_the_penalty_spares_a_cell_itself_and_what_is_far():
    others = np.array([[0, 0, 0, 2.0], [0, 0, 10, 2]])
    cloud = np.array([[[0, 0, 0, 2.0], [0, 0, 9.5, 2]]])
    assert particles.penalty(cloud, others, np.array([0]))[0] == pytest.approx([1, 0], abs=1e-3)


def test_the_effective_number_of_particles_survive():
    weights = np.array([[1.0, 4, 0, 4, 1], [0, 0, 0, 0, 0]])  # 1 / sum(w²) is 2.9
    weights[0, 0] += 0.01
    assert (particles.survivors(weights) > 0).tolist() == [[True, True, False, True, False], [False] * 5]


def test_mean_shift_matches_scikit_learn():
    points = np.random.default_rng(0).normal(0, 0.3, (100, 4)) + np.where(np.arange(100) < 30, 2, 0)[:, None]
    modes, masses = particles.two_modes(points[None], np.full((1, 100), 0.01), np.array([1.2]))
    assert modes[0] == pytest.approx(MeanShift(bandwidth=1.2).fit(points[:, :3]).cluster_centers_, abs=0.02)
    assert masses[0] == pytest.approx([0.7, 0.3], abs=0.02)


def test_a_division_splits_the_particles_and_a_death_ends_a_track():
    clouds = []
    tracks = trace_with_particles(balls([[8, 24]] * 4 + [[5.5, 10.5, 24], [5, 11], [5, 11]]), watch=clouds.append)
    assert next(cloud.frame for cloud in clouds if cloud.splits.any()) == 4
    assert np.bincount(tracks.spots["frame"]).tolist() == [2, 2, 2, 2, 3, 2, 2]
    assert (tracks.counts()["divisions"], tracks.n_tracks) == (1, 4)


def test_a_daughter_beyond_the_particles_is_found_and_tracked_back():
    tracks = trace_with_particles(balls([[12, 27]] * 4 + [[7, 16, 27]] * 2))
    source, target = tracks.link_rows()
    daughters = target[tracks.degrees()[1][source] == 2]
    assert sorted(tracks.spots["x"].iloc[daughters]) == pytest.approx([7, 16], abs=1)


@pytest.mark.parametrize(("downsample", "most_errors", "least_f1"), [(1, 0.045, 0.9), (2, 0.026, 0.93)])
def test_an_embryo_is_traced(rendered, downsample, most_errors, least_f1):
    movie, truth = rendered
    total = errors_by_stage(trace_with_particles(movie, downsample=downsample), truth).iloc[-1]
    assert max(total["false_negatives"], total["false_positives"]) <= most_errors
    assert total["division_f1_tolerant"] >= least_f1


def test_the_seed_decides(rendered):
    first, again, other = (trace_with_particles(rendered[0][:3], seed=seed).spots for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_a_flat_movie():
    flat = Movie.of(np.asarray(balls([[8, 24], [9, 23], [10, 22]]))[:, 6]).calibrated(0.4)
    tracks = trace_with_particles(flat)
    assert (tracks.ndim, tracks.n_tracks) == (2, 2)
    assert sorted(tracks.spots["x"]) == pytest.approx([8, 9, 10, 22, 23, 24], abs=0.5)


def test_bad_movies_are_explained():
    movie = balls([[8], [8]])
    blank = replace(movie, read_frame=lambda t: movie[t] * (t == 0))
    noise = replace(movie, read_frame=lambda t: np.random.default_rng(t).poisson(10, movie.shape[1:]))
    no_z_step = replace(movie, calibration=Calibration(movie.pixel_size))
    for bad, message in ((no_z_step, "voxel size"), (blank, "Frame 1 .* blank"), (noise, "0 nuclei")):
        with pytest.raises(MotiwError, match=message):
            trace_with_particles(bad)
    with pytest.raises(MotiwError, match="downsampled by 0"):
        trace_with_particles(movie, downsample=0)


def test_the_baseline(rendered):
    pytest.importorskip("laptrack")
    movie, truth = rendered
    assert errors_by_stage(trace_with_baseline(movie), truth)["false_negatives"].max() < 0.005
    assert errors_by_stage(link_with_laptrack(truth), truth)["link_errors_per_1000"].max() < 7.6


@pytest.mark.parametrize("quality", [1, 4])
def test_very_bright_polar_bodies_do_not_set_the_nuclear_size(quality):
    movie, _ = embryo(lineage(seed=11635), quality=quality, voxel_size=(1, 0.36, 0.36), seed=11635)
    spots = trace_with_particles(movie[:4]).spots
    assert spots["radius"].median() > 3
    assert spots["frame"].value_counts().max() < 10  # With too small a size, chromatin passes for dozens of nuclei.
