"""An optical path map as microscopes show it. Each gives a background of about 1."""

import cv2
import numpy as np
from scipy import fft

from training.cell_finder.fields import Image, Rng, between, blur, sometimes


def _focused(wave: Image, defocus: float, cutoff: float) -> Image:
    """A complex wave out of focus by `defocus` square pixels, less the light that misses the objective."""
    squared = np.add.outer(*(fft.fftfreq(n).astype(np.float32) ** 2 for n in wave.shape))
    pupil = np.exp(-((squared / cutoff**2) ** 2)) * _unit(-np.pi * defocus * squared)
    return fft.ifft2(fft.fft2(wave) * pupil)


def _unit(phase: Image) -> Image:
    return np.cos(phase) + np.complex64(1j) * np.sin(phase)


def _slope(path: Image, angle: float) -> Image:
    across, down = (cv2.Sobel(path, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    return across * float(np.cos(angle)) + down * float(np.sin(angle))


def phase_contrast(rng: Rng, path: Image, diameter: float) -> Image:
    """Zernike's ring shifts and dims the undeflected light. Thick cells turn bright, and all get halos."""
    halo, tail = diameter * between(rng, 0.035, 0.18), rng.uniform(0, 0.4)

    def undeflected(wave: Image) -> Image:
        return (1 - tail) * blur(wave, halo) + tail * blur(wave, 3.5 * halo)

    if rng.random() < 0.4:  # In white light, thick parts glow where a single wavelength would give rings.
        detail = (path - undeflected(path)) * between(rng, 0.6, 3)
        steep = np.hypot(_slope(path, 0), _slope(path, np.pi / 2)) * diameter / 12
        glow = blur(np.tanh(np.maximum(steep - between(rng, 0.2, 0.7), 0)), diameter * between(rng, 0.02, 0.07))
        thick = np.tanh(np.maximum(blur(path, 1) - between(rng, 0.8, 3), 0))
        light = np.exp(-np.tanh(detail) * 0.9)
        return light + glow * between(rng, 0.3, 2.5) + thick * sometimes(rng, 0.5, 0.2, 2)
    light, strength = np.zeros_like(path), between(rng, 0.3, 1.6)
    ring = complex(between(rng, 0.3, 0.7) * np.exp(1j * rng.normal(np.pi / 2, 0.25)))
    defocus, cutoff = rng.normal(0, 1) * (diameter * between(rng, 0.02, 0.1)) ** 2, between(rng, 0.2, 0.5)
    for colour in (0.85, 1.15):
        wave = _focused(_unit(path * strength * colour), defocus, cutoff)
        direct = undeflected(wave.real.copy()) + np.complex64(1j) * undeflected(wave.imag.copy())
        light += np.abs(wave + (ring - 1) * direct) ** 2 / (2 * abs(ring) ** 2)
    return light ** rng.uniform(0.5, 1)


def interference_contrast(rng: Rng, path: Image, diameter: float) -> Image:
    """DIC, and oblique light: a relief lit from one side."""
    path = path - rng.uniform(0, 0.9) * blur(path, diameter * between(rng, 0.05, 0.3))  # A thin optical section.
    slope = _slope(path, 7 * rng.random()) * diameter * between(rng, 0.04, 0.3)
    relief = 0.6 * np.tanh(slope) + sometimes(rng, 0.4, 0.05, 0.3) * np.tanh(slope**2)
    return 1 + relief + rng.normal(0, 0.25) * np.tanh(path - blur(path, diameter / 12))


def bright_field(rng: Rng, path: Image, diameter: float) -> Image:
    """At any focus: a cell is a lens, so its middle is bright on one side of focus and dark on the other."""
    defocus = float(rng.choice([-1, 1])) * (diameter * between(rng, 0.06, 0.4)) ** 2
    if rng.random() < 0.3:
        sigma = diameter * between(rng, 0.02, 0.08)
        band = (blur(path, sigma) - blur(path, sigma * between(rng, 1.5, 3))) * float(np.sign(defocus))
        steep = np.hypot(_slope(path, 0), _slope(path, np.pi / 2)) * diameter / 12
        return np.exp(0.6 * np.tanh(2 * band) - sometimes(rng, 0.7, 0.1, 0.7) * np.tanh(blur(steep, sigma / 2) ** 2))
    wave = _unit(path * between(rng, 0.4, 2.5)) * np.exp(-path * sometimes(rng, 0.5, 0.02, 0.2))
    cutoff = min(between(rng, 4, 14) / diameter, 0.5)
    light = sum(np.abs(_focused(wave, defocus * depth, cutoff)) ** 2 for depth in (0.7, 1.3)) / 2
    return blur(light, abs(defocus) ** 0.5 * rng.uniform(0.05, 0.2)) ** 0.7


def quantitative_phase(rng: Rng, path: Image, diameter: float) -> Image:
    return 1 + 0.5 * (path - sometimes(rng, 0.6, 0.1, 0.7) * blur(path, diameter * between(rng, 0.3, 1)))


OPTICS = {phase_contrast: 6, interference_contrast: 2, bright_field: 2, quantitative_phase: 0.4}
