"""How much longer each rank takes in one phase than a typical rank would, given the same inputs."""

import numpy as np
from msgspec import Struct

from rankwatch.metrics.traces import Array

# Until the trace shows otherwise, time is taken to grow in proportion to length, give or take this share. So a rank
# that always has longer inputs is excused up to a cost of about the square of the length, and no further.
_PRIOR_SPREAD = 0.4
_ORDINARY_SHARE = 0.1
_FIT_CELLS = 50_000
_FIT_BATCHES = 50


class Excess(Struct, frozen=True, eq=False):
    """In microseconds. `each` is by rank and batch; `mean` and its standard `error` are by rank."""

    each: Array
    mean: Array
    error: Array


def relative_lengths(tracelen: Array) -> Array:
    """Each input's length over the median length, less 1."""
    lengths: Array = tracelen.astype(np.float32)
    if usual := float(np.median(lengths[:, :: lengths.size // _FIT_CELLS + 1]) or lengths.max()):
        lengths /= usual
        lengths -= 1
    return lengths


def measure(times: Array, lengths: Array, skip: int) -> Excess:
    """`times` and `lengths` are by rank and batch. The first `skip` batches are no evidence."""
    ranks, batches = times.shape
    count = min(batches - skip, max(_FIT_BATCHES, _FIT_CELLS // ranks))
    sample = np.sort(np.random.default_rng(0).choice(np.arange(skip, batches), count, replace=False))
    terms = np.stack([lengths[:, sample], lengths[:, sample] ** 2], axis=-1).astype(float)
    sampled = times[:, sample].astype(float)
    usual = max(1.0, float(np.median(sampled)))
    slopes, covariance = _fit_lengths(sampled, terms, usual)
    levels = _without_spikes(sampled - terms @ slopes)[0].mean(axis=1)
    # Typical ranks are the second quarter by speed, so up to half of all may be slow.
    typical = np.argsort(levels, kind="stable")[ranks // 4 : (ranks - 1) // 2 + 1]
    ordinary = levels <= levels[typical].max() + _ORDINARY_SHARE * usual
    if not ordinary.all():  # A slow rank has steeper slopes of its own.
        slopes, covariance = _fit_lengths(sampled[ordinary], terms[ordinary], usual)

    each = times.astype(np.float32)
    each -= lengths * (np.float32(slopes[0]) + np.float32(slopes[1]) * lengths)
    each -= each[typical].mean(axis=0)  # Batch by batch, which cancels whatever slows every rank at once.

    steady, untouched = _without_spikes(each[:, skip:])
    noise = steady.var(axis=1, ddof=1) * steady.shape[1] / untouched**2
    # A rank whose inputs are unlike the typical ranks' is judged only as surely as the slopes are known.
    apart = terms.mean(axis=1) - terms[typical].mean(axis=(0, 1))
    doubt = ((apart @ covariance) * apart).sum(axis=1)
    return Excess(each, steady.mean(axis=1).astype(float), np.sqrt(noise + np.abs(doubt)))


def _without_spikes(values: Array) -> tuple[Array, int]:
    """Each row with its extremes pulled in (winsorized); and how many of a row's values were left as they were."""
    count = values.shape[1]
    spikes = 1 if count < 20 else 2
    # Several times as fast as np.partition, for so few.
    rest, rows = np.empty_like(values), np.arange(len(values))
    bounds = []
    for find, aside in ((np.argmin, np.inf), (np.argmax, -np.inf)):
        rest[:] = values
        for _ in range(spikes):
            rest[rows, find(rest, axis=1)] = aside
        bounds.append(rest[rows, find(rest, axis=1)][:, None])
    return np.clip(values, bounds[0], bounds[1], out=rest), count - 2 * spikes


def _fit_lengths(times: Array, terms: Array, usual: float) -> tuple[Array, Array]:
    """Time against length and its square, within each rank, so that a slow rank does not pass for long inputs."""
    prior, prior_weight = np.array([usual, 0.0]), np.eye(2) / (_PRIOR_SPREAD * usual) ** 2
    centred = terms - terms.mean(axis=1, keepdims=True)
    flat = centred.reshape(-1, 2)
    fitted = np.median(times, axis=1, keepdims=True)
    for _ in range(4):  # Each round pulls the outliers in towards the last round's fit.
        misses = times - fitted
        reach = 5 * max(1.0, float(np.quantile(np.abs(misses), 0.75)))
        tamed = fitted + misses.clip(-reach, reach)
        variance = max(1.0, float(np.mean((tamed - fitted) ** 2)))
        covariance = np.linalg.pinv(flat.T @ flat / variance + prior_weight)
        slopes = covariance @ (flat.T @ tamed.ravel() / variance + prior_weight @ prior)
        fitted = tamed.mean(axis=1, keepdims=True) + centred @ slopes
    return slopes, covariance
