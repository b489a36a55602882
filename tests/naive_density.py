"""Kernel estimates as the textbook writes them, to hold the fast paths to."""

import numpy as np
from scipy import special

KERNELS = ["gaussian", "box", "epanechnikov"]


def log_kernel(u, kernel):
    """At a bandwidth of one. The last axis of ``u`` holds the columns."""
    width, squared = u.shape[-1], np.sum(u**2, axis=-1)
    if kernel == "gaussian":
        return -squared / 2 - width / 2 * np.log(2 * np.pi)
    ball = np.pi ** (width / 2) / special.gamma(width / 2 + 1)
    with np.errstate(divide="ignore"):
        if kernel == "box":
            return np.log(1.0 * (np.abs(u) <= 0.5).all(axis=-1))
        return np.log((width + 2) / (2 * ball) * np.maximum(1 - squared, 0))


def naive_logpdf(y, x, root, kernel="gaussian", weights=None, stretches=1.0):
    """``root`` is one bandwidth, one a column, or the matrix that stretches the kernel."""
    y, x = np.reshape(y, (len(y), -1)), np.reshape(x, (len(x), -1))
    width = y.shape[1]
    root = root if np.ndim(root) == 2 else np.eye(width) * root
    weights = np.ones(len(y)) if weights is None else np.asarray(weights)
    stretches = np.broadcast_to(stretches, len(y))
    u = (x[:, None] - y) @ np.linalg.inv(root).T / stretches[:, None]
    terms = log_kernel(u, kernel) + np.log(weights / weights.sum()) - width * np.log(stretches)
    return special.logsumexp(terms, axis=1) - np.log(np.linalg.det(root))


def assert_same_density(logpdf, expected):
    """To a relative 2e-11 of the density, or to the rounding of its log where that is more."""
    np.testing.assert_allclose(logpdf, expected, atol=2e-11, rtol=1e-13)
