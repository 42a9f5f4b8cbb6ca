"""The receiver operating characteristic: of images from their scores, and of pixels from histograms."""

import numpy as np

_BINS_PER_DOUBLING = 48
_DOUBLINGS = 7  # of the heat, either way from 1
_BINS = 2 * _DOUBLINGS * _BINS_PER_DOUBLING


def ranks(scores: np.ndarray) -> np.ndarray:
    """From 0. Equal scores share their mean rank."""
    ordered = np.sort(scores)
    return np.asarray((ordered.searchsorted(scores, "left") + ordered.searchsorted(scores, "right") - 1) / 2)


def area(good: np.ndarray, defects: np.ndarray) -> float:
    """The chance that a defect scores higher than a good image. A tie counts half."""
    rank_sum = ranks(np.concatenate([defects, good]))[: len(defects)].sum()
    return float((rank_sum / len(defects) - (len(defects) - 1) / 2) / len(good))


def curve(good: np.ndarray, defects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The false alarm rate and the recall at each threshold."""
    thresholds = np.concatenate([[-np.inf], np.unique(np.concatenate([good, defects]))])
    rate, recall = (1 - np.sort(each).searchsorted(thresholds, "right") / len(each) for each in (good, defects))
    return rate, recall


def histograms(heat: np.ndarray, is_defect: np.ndarray) -> np.ndarray:
    """2 x bins: how many good pixels have each heat, and how many marked ones."""
    doublings = np.log2(heat.clip(2.0**-_DOUBLINGS)) + _DOUBLINGS
    bins = (doublings * _BINS_PER_DOUBLING).astype(np.int16).clip(max=_BINS - 1) + np.int16(_BINS) * is_defect
    return np.bincount(bins.ravel(), minlength=2 * _BINS).reshape(2, _BINS).astype(np.int32)


def area_of_histograms(counts: np.ndarray) -> float:
    good, defects = counts / counts.sum(1, keepdims=True)
    return float(defects @ (good.cumsum() - good / 2))
