"""A sum of sines that excites a loop, and the loop's frequency response to it."""

import numpy as np

from harness.core.arrays import Array, Floats

LINES_A_DECADE = 20
# Below this share of an output's power, the sines do not explain it. It is CIFER's usual limit on
# coherence (Tischler and Remple, Aircraft and Rotorcraft System Identification).
LEAST_COHERENCE = 0.6


class Multisine:
    """Sines from 1/(2 × `window_s`) to `top_hz`, evenly spaced in logarithm where they can be.

    Each has a whole number of cycles and a half in the window, over which they are orthogonal.
    """

    def __init__(self, sample_hz: float, window_s: float, top_hz: float) -> None:
        self.sample_hz, self.samples = sample_hz, round(window_s * sample_hz)
        most = top_hz * self.samples / sample_hz
        cycles = np.geomspace(0.5, most, round(LINES_A_DECADE * np.log10(2 * most)))
        self.hz: Floats = (np.unique(np.floor(cycles)) + 0.5) * sample_hz / self.samples
        angles = self._angles(self.samples)
        self._basis = np.concatenate([np.cos(angles), -np.sin(angles)], 1).T.astype(np.float32)

    def wave(self, samples: int, weights: Floats | None = None) -> Floats:
        """The signal, with an RMS of 1. Schroeder's phases keep its peaks low."""
        weights = np.ones_like(self.hz) if weights is None else weights
        line = np.arange(len(self.hz))
        sines = np.sin(self._angles(samples) - np.pi * line * (line + 1) / len(line))
        return np.asarray(sines @ weights / np.sqrt((weights**2).sum() / 2))

    def response(self, output: Array, reference: Array) -> Array:
        """`output` over `reference` [..., lines], from one window of each, [samples, ...].

        It is NaN where the output is mostly something other than a response to the sines.
        """
        lines = self._lines(output)
        with np.errstate(all="ignore"):
            explained = 2 * (np.abs(lines) ** 2).sum(-1) / self.samples / (output**2).sum(0)
            ratio = lines / self._lines(reference)
        return np.where(explained[..., None] >= LEAST_COHERENCE, ratio, np.nan)

    def _lines(self, signal: Array) -> Array:
        real, imaginary = np.split(np.tensordot(signal, self._basis, (0, 1)), 2, -1)
        return np.asarray(real + 1j * imaginary, np.complex128)

    def _angles(self, samples: int) -> Floats:
        return np.outer(np.arange(samples) / self.sample_hz, 2 * np.pi * self.hz)
