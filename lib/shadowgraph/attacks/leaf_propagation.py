"""Expectation propagation on the leaves' equations, with every overlap between them accounted for.

Shallow trees repeat each other far more than the quick solver allows for, and their leak is near the usual ceilings.
They also have few equations, which this needs: its work grows with their square.
"""

import numpy as np
import scipy.linalg
from scipy.special import expit

from shadowgraph.attacks.leaf_sums import Equations
from shadowgraph.records import Floats

_ROUNDS, _DAMPING = 5, 0.25  # A round more adds about half a point.
_MOST_PRODUCTS = 7e10  # The square of the equations times the candidates. A round then takes about 1.5 s.
_MOST_CELLS = 5 * 10**7  # Of the equations as a dense matrix.
_LEAST_LEAF = 1 / 16  # The mean share of the candidates in a leaf. On deeper trees the quick solver does better.
_LEAST_NOISE = 3e-5  # With less, float32's rounding could leave the covariance with no root.
_PRECISIONS = 1.0, 1e4  # Of the Gaussian that stands in for a candidate's 0/1 prior.
_UNKNOWN = 3.0  # The length of an unknown constant's effect. More would hardly be freer, and would cost precision.


def suits(equations: Equations) -> bool:
    """Whether they are exact, few, and of large leaves."""
    count, candidates = equations.matrix_MN.shape
    if equations.sampling_M.any() or equations.matrix_MN.nnz < _LEAST_LEAF * count * candidates:
        return False
    return bool(count**2 * candidates <= _MOST_PRODUCTS and count * candidates <= _MOST_CELLS)


def propagate(equations: Equations, prior_log_odds: Floats, noise_M: Floats) -> Floats:
    """Each candidate's log-likelihood ratio, given all the others."""
    matrix_MN, unknowns_MU = equations.matrix_MN.toarray(order="F"), equations.unknowns_MU
    unknowns_MU = _UNKNOWN * unknowns_MU / np.linalg.norm(unknowns_MU, axis=0).clip(1e-300)
    means = expit(prior_log_odds)
    variances = (means * (1 - means)).clip(1 / _PRECISIONS[1])
    for _ in range(_ROUNDS):
        spread_MN = matrix_MN * np.sqrt(variances).astype(np.float32)
        covariance_MM = scipy.linalg.blas.ssyrk(1, spread_MN, lower=1) + unknowns_MU @ unknowns_MU.T
        covariance_MM[np.diag_indices_from(covariance_MM)] += noise_M.clip(_LEAST_NOISE)
        root_MM = scipy.linalg.cholesky(covariance_MM, lower=True, overwrite_a=True).astype(np.float32)
        whitened_MN = scipy.linalg.blas.strsm(1, root_MM, matrix_MN, lower=1)
        errors_M = (equations.totals_M - equations.matrix_MN @ means).astype(np.float32)
        pulls = scipy.linalg.solve_triangular(root_MM, errors_M, lower=True) @ whitened_MN
        seen = np.einsum("mn,mn->n", whitened_MN, whitened_MN).astype(np.float64).clip(1e-12)

        # What the equations and the others say of each candidate is a Gaussian, with this centre and precision.
        centres, precisions = means + pulls / seen, seen / (1 - (variances * seen).clip(max=0.999))
        log_ratios = precisions * (centres - 0.5)
        chances = expit(prior_log_odds + log_ratios)
        own = (1 / (chances * (1 - chances)).clip(1e-12) - precisions).clip(*_PRECISIONS)
        means = _DAMPING * means + (1 - _DAMPING) * (chances + (chances - centres) * precisions / own)
        variances = _DAMPING * variances + (1 - _DAMPING) / own
    return np.asarray(log_ratios)
