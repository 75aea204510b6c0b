"""The spectrum of the residuals along a smooth's variables, and the signal that is left in it.

Each cell's score, standardised, has unit variance. So has each of its cosine coefficients, which
are ranked by frequency: a basis of k functions spans about the first k. Signal that the basis
misses raises the next few.

Serial or grouped noise raises low frequencies too. But noise is spread over the whole range, and
its spectrum never rises, and falls no faster than about the inverse square of the frequency. So the
noise in a band is bounded by the band below, and by the band above at a typical place in the range.
A wave makes a peak, a smooth curve falls faster, and a kink or a spike is in one place only.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
import scipy
from scipy import special

from batten.arrays import Array
from batten.engine.cells import CellSums

_FIRST_BAND = 1.4  # where it ends, in multiples of k
_NOISE_SLOPE = 10.0  # the most that a noise spectrum rises from (e, 3e) down to (e/2, e)
_CLEAR = 1e-3  # the p-value at which a band stands clear of the bound on its noise
_PLACES = {1: 8, 2: 3}  # parts of the range along each axis, by their number; two for more


class Power(NamedTuple):
    """The mean power in a band, and its degrees of freedom."""

    level: float
    df: float

    def p_above(self, other: "Power", times: float = 1.0) -> float:
        """The F test that this is more than so many `times` the other."""
        return float(special.fdtrc(self.df, other.df, self.level / (times * other.level)))


_WHITE = Power(1.0, 1e6)


class Spectrum:
    """Powers by rank of frequency, in units of the variance of independent noise."""

    def __init__(self, sums: CellSums) -> None:
        score, information, squares = sums.cells
        self._axes = tuple(range(1, score.ndim))
        self._occupied = information > 0
        self._ranks = _frequency_ranks(score.shape[1:])
        self.size = self._ranks.size

        variance = information * self._dispersion(information, squares, sums.fourth_powers)
        standardised = np.where(variance > 0, score / np.sqrt(variance), 0.0)
        self._coefficients = scipy.fft.dctn(standardised, axes=self._axes, norm="ortho")
        self._df_each = int(np.count_nonzero(self._occupied)) / self.size
        self._strata = len(score)
        powers = np.bincount(self._ranks.ravel(), np.square(self._coefficients).sum(axis=0).ravel())
        self._below = np.concatenate([[0.0], powers.cumsum()])

    def _dispersion(self, information: Array, squares: Array, fourth_powers: float) -> Array:
        """Squared score over information, smoothed, and shrunk to its mean where rows are few."""
        window = _window(self._ranks.shape)
        pooled = np.array([squares.sum(axis=0), information.sum(axis=0)])
        smoothed = scipy.fft.idctn(
            scipy.fft.dctn(pooled, axes=self._axes) * window, axes=self._axes
        )
        near_squares, near_information = np.maximum(smoothed, 0)
        all_squares, all_information = pooled.reshape(2, -1).sum(axis=1)
        two_rows = 2 * fourth_powers / all_squares * window.sum() / self.size
        mean = all_squares / all_information
        return (near_squares + two_rows) / (near_information + two_rows / mean)

    def _band(self, start: int, stop: int, edf: float = 0.0) -> Power:
        """The power at these ranks, from which the fit has taken `edf` degrees of freedom."""
        df = self._df_each * (stop - start)
        df = max(df - 0.85 * edf * self._df_each / self._strata, 0.3 * df)
        return Power((self._below[stop] - self._below[start]) / df, df)

    def _typical(self, start: int, stop: int) -> Power:
        """The band's median power over parts of the range."""
        taper = np.sqrt(np.sin(np.pi * np.clip((self._ranks - start + 0.5) / (stop - start), 0, 1)))
        passed = scipy.fft.idctn(self._coefficients * taper, axes=self._axes, norm="ortho")
        places = _places(self._ranks.shape)
        energy = np.bincount(places, np.square(passed).sum(axis=0).ravel())
        cells = np.bincount(places, self._occupied.sum(axis=0).ravel())
        used = cells > 0.25 * cells.mean()
        df = self._df_each * np.square(taper).sum() ** 2 / (taper**4).sum()
        each = df / used.sum()
        median = np.median(energy[used] / cells[used]) / np.square(taper).mean()
        return Power(median * each / special.chdtri(each, 0.5), 0.75 * df)

    def _floor(self, start: int) -> Power:
        """The level of the finest frequencies; one, if that is what they show."""
        finest = self._band(max(start, 2 * self.size // 3), self.size)
        return _WHITE if 0.005 < finest.p_above(_WHITE) < 0.995 else finest

    def _first_edge(self, k: int) -> int:
        return min(math.ceil(_FIRST_BAND * k), (k + self.size + 1) // 2)

    def _is_flat(self, start: int, floor: Power) -> bool:
        """Whether the two octaves from `start` are at the floor."""
        if start >= self.size:
            return True
        band = self._band(start, min(4 * start, self.size))
        return band.level < 1.25 * floor.level or band.p_above(floor) > 0.01

    def pattern_p(self, k: int, edf: float) -> float:
        """The test that nothing is left but independent noise, in bands from the lowest up."""
        edge = self._first_edge(k + 1)
        if not k < edge <= self.size:
            return 1.0
        stops = np.unique(np.minimum(edge << np.arange(6), max(self.size // 2, edge)))
        return len(stops) * min(self._band(0, stop, edf).p_above(_WHITE) for stop in stops)

    def excess_p(self, k: int, edf: float) -> float:
        """The test of the frequencies up to just beyond k. It is one if the noise is serial."""
        edge = self._first_edge(k)
        if not k < edge < self.size:
            return 1.0
        floor = self._floor(edge)
        first = self._band(0, edge, edf)
        wider = self._band(0, 2 * edge, edf) if 4 * edge < self.size else first
        if floor.level < 1 and 16 * edge > self.size:  # too few frequencies to see a flat tail
            return 1.0
        if self._is_flat(2 * edge, floor):
            return min(1.0, 1.5 * min(first.p_above(floor), wider.p_above(floor)))
        if 8 * edge < self.size and self._is_flat(4 * edge, floor):
            next_up = self._band(edge, 4 * edge)
            after = self._band(2 * edge, 8 * edge)
            return min(first.p_above(next_up, times=3), wider.p_above(after, times=5))
        return 1.0

    def _noise_below(self, edge: int, floor: Power) -> Power:
        """The most that noise can be in the octave below `edge`, given what it is above."""
        above = self._typical(edge, min(3 * edge, self.size))
        most = above.level * (1 + np.sqrt(1 / above.df))
        return Power(floor.level + _NOISE_SLOPE * max(most - floor.level, 0), above.df)

    def doublings(self, k: int, edf: float) -> int:
        """How often k must double to take in every octave that stands clear of any noise."""
        edge = self._first_edge(k)
        count = 0
        if not k < edge < self.size:
            return 0
        floor = self._floor(edge)
        below = None
        for octave in range(max(1, int(np.log2(self.size / edge)) - 1)):
            stop = edge << octave
            band = self._band(stop // 2, stop) if octave else self._band(0, stop, edf)
            is_peak = below is not None and band.p_above(below) < _CLEAR
            has_tail = not octave or 8 * stop <= self.size
            if band.p_above(floor) < _CLEAR and (
                is_peak or (has_tail and band.p_above(self._noise_below(stop, floor)) < _CLEAR)
            ):
                count = octave + 1
            below = band if octave or edf < k / 2 else None  # unless the fit has emptied it
        return count


@functools.lru_cache(maxsize=16)
def _window(shape: tuple[int, ...]) -> Array:
    """The gain at each frequency of the filter that smooths the dispersion."""
    gains = np.exp(-np.square(np.indices(shape) / 10).sum(axis=0) / 2)
    return np.where(gains > 1e-30, gains, 0.0)  # subnormal numbers would slow the transform


@functools.lru_cache(maxsize=16)
def _frequency_ranks(shape: tuple[int, ...]) -> Array:
    squared = np.square(np.indices(shape)).sum(axis=0)
    return squared.ravel().argsort(kind="stable").argsort().reshape(shape)


@functools.lru_cache(maxsize=16)
def _places(shape: tuple[int, ...]) -> Array:
    """The part of the range that each cell is in."""
    parts = _PLACES.get(len(shape), 2)
    along = [index * parts // size for index, size in zip(np.indices(shape), shape, strict=True)]
    return np.ravel_multi_index(along, [parts] * len(shape)).ravel()
