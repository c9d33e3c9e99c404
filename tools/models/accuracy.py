"""How far an output is from eager PyTorch's."""

import numpy as np

TOLERANCE = 1e-4


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """Returns the largest difference as a share of the largest expected value."""
    if actual.shape != expected.shape:
        return float("inf")
    difference = np.abs(actual.astype(np.float64) - expected).max()
    return float(np.nan_to_num(difference / np.abs(expected).max(), nan=np.inf, posinf=np.inf))


def sqnr_db(actual: list[np.ndarray], expected: list[np.ndarray]) -> float:
    """Returns the ratio of signal to noise over all the pairs, in decibels."""
    signal = np.concatenate(expected).astype(np.float64)
    noise = np.concatenate(actual) - signal
    return float(10 * np.log10(np.square(signal).sum() / np.square(noise).sum()))
