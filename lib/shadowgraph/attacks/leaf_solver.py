"""Solves the leaves' equations for each candidate's log-odds of being a member.

It is approximate message passing with a 0/1 prior. A candidate's log-odds are the prior's, plus a multiplier from each
equation that it is in, plus Onsager's term, which takes its own effect on those multipliers back out. Each round finds
the multipliers by minimising a convex function, and then estimates the noise anew from what is left unexplained. So
exact equations are met more and more closely, and a list that lacks members is not trusted too far.
"""

from dataclasses import dataclass

import numpy as np
import scipy.optimize
from scipy.special import expit, logit

from shadowgraph.attacks.leaf_propagation import propagate, suits
from shadowgraph.attacks.leaf_sums import Equations
from shadowgraph.records import Floats

# docs/methods.md says how these were chosen. More rounds or steps add about a point.
_ROUNDS, _STEPS = 10, 70
# The noise is a variance, of equations of unit length. It starts near that of a guess, and may fall tenfold a round.
_FIRST_NOISE, _FASTEST_FALL, _LEAST_NOISE = 0.3, 0.1, 1e-7
# The more exact equations there are for each candidate, the more they repeat each other. If each counted as new, early
# mistakes would be locked in.
_REPEATS_FOR_EACH, _MOST_REPEATS = 3, 3
_OUTLIER = 5  # An equation that is off by more standard deviations than this is given a noise of its own.
_LEAST_CURVATURE = 0.01  # An equation whose candidates all seem settled must not take the whole step.
_SETTLED = 0.001  # The mean change in a round of the candidates' probabilities.
_CONVERGED = 2e-4  # Exact equations get below this noise, unless the solver is in trouble.
# After so many rounds, equations with less noise than this are exact. If the candidates then keep this share of their
# prior variance, the leak is under about 30%, and worth measuring closely.
_TRIAL_ROUNDS, _EXACT, _MOSTLY_OPEN = 3, 0.01, 0.7
_TOLERATED_NOISE = 0.02  # About what a list that lacks a twentieth of the members leaves unexplained.


@dataclass(frozen=True)
class Solution:
    log_ratios: Floats
    """Of member to non-member. Their order can be trusted, and their size only once shadows have calibrated it."""
    misfit: float
    """What no membership explains, as a multiple of what sampling does. Near 0 if the list and the reader are right."""


def solve(equations: Equations, clues: Floats, member_share: float, is_thorough: bool = True) -> Solution:
    """`clues` are log-likelihood ratios from elsewhere. `is_thorough` allows a few seconds for a small leak."""
    solver, prior = _Solver(equations), logit(member_share)
    known_M = member_share * equations.sampling_M + equations.rounding_M
    log_odds: Floats = prior + clues
    noise = _FIRST_NOISE
    repeats = np.clip(_REPEATS_FOR_EACH * (equations.sampling_M == 0).sum() / len(clues), 1, _MOST_REPEATS)
    is_thorough = is_thorough and suits(equations)
    chances = expit(log_odds)
    errors_M: Floats = solver.errors(chances) / 2
    for number in range(_ROUNDS):
        noise_M = np.maximum(known_M + noise, (errors_M / _OUTLIER) ** 2)
        doubt_M = solver.doubts(chances)
        onsager = (chances - 0.5) * solver.precisions(noise_M + repeats * doubt_M) if number else 0
        log_odds, errors_M = solver.meet(prior + clues + onsager, noise_M, doubt_M)
        weights_M = np.maximum(noise_M, (errors_M / _OUTLIER) ** 2) ** -2.0
        unexplained = float(np.average(errors_M**2 - known_M, weights=weights_M))
        if unexplained > max(noise / 2, _CONVERGED):  # Onsager's term may be pushing too hard.
            repeats *= 1.5
        noise = max(unexplained, _FASTEST_FALL * noise, _LEAST_NOISE)
        before, chances = chances, expit(log_odds)
        if number > 1 and np.abs(chances - before).mean() < _SETTLED:
            break
        is_mostly_open = np.mean(chances * (1 - chances)) > _MOSTLY_OPEN * member_share * (1 - member_share)
        if number == _TRIAL_ROUNDS and is_thorough and is_mostly_open and noise < _EXACT:
            exact_M = np.maximum(known_M, (errors_M / _OUTLIER) ** 2 - noise)
            log_odds = prior + clues + propagate(equations, prior + clues, exact_M)
            unexplained = min(unexplained, float(np.average(solver.errors(expit(log_odds)) ** 2, weights=weights_M)))
            break
    usual = _TOLERATED_NOISE + equations.selection * member_share * float(np.median(equations.sampling_M))
    return Solution(log_odds - prior, max(unexplained, 0) / usual)


class _Solver:
    def __init__(self, equations: Equations) -> None:
        # Both products then scatter, which is about twice as quick as gathering into one sum at a time.
        self._forward, self._backward = equations.matrix_MN.tocsc(), equations.matrix_MN.T
        self._squares = self._forward.power(2)
        self._totals_M, self._unknowns_MU = equations.totals_M, equations.unknowns_MU
        self._multipliers_M = np.zeros(len(self._totals_M))

    def errors(self, chances: Floats) -> Floats:
        return np.asarray(self._forward @ chances.astype(np.float32) - self._totals_M)

    def doubts(self, chances: Floats) -> Floats:
        """Each equation's variance, from not knowing its candidates."""
        return np.asarray(self._squares @ (chances * (1 - chances)).astype(np.float32), dtype=np.float64)

    def precisions(self, variances_M: Floats) -> Floats:
        return np.asarray(self._squares.T @ (1 / variances_M).astype(np.float32))

    def _pull(self, multipliers_M: Floats) -> Floats:
        return np.asarray(self._backward @ multipliers_M.astype(np.float32), dtype=np.float64)

    def meet(self, log_odds: Floats, noise_M: Floats, doubt_M: Floats) -> tuple[Floats, Floats]:
        """Moves the log-odds as little as meets the equations within their noise. Also returns what each is off by."""
        scale_M, start_M = (doubt_M + noise_M + _LEAST_CURVATURE) ** -0.5, self._multipliers_M
        directions_MU, sizes_U, _ = np.linalg.svd(self._unknowns_MU * scale_M[:, None], full_matrices=False)
        directions_MU = directions_MU[:, sizes_U > 0]

        def free(values_M: Floats) -> Floats:
            """Less what the unknown constants could explain."""
            return np.asarray(values_M - directions_MU @ (directions_MU.T @ values_M))

        # Everything is a change from here, which float32 holds more exactly than the whole.
        log_odds = log_odds + self._pull(start_M)
        chances, softplus = expit(log_odds), np.logaddexp(0, log_odds)
        errors_M = self.errors(chances)

        def cost(scaled_M: Floats) -> tuple[float, Floats]:
            step_M = scale_M * free(scaled_M)
            pull = self._pull(step_M)
            value = np.sum(np.logaddexp(0, log_odds + pull) - softplus - chances * pull)
            value += step_M @ (errors_M + noise_M * (start_M + step_M / 2))
            moved_M = self._forward @ (expit(log_odds + pull) - chances).astype(np.float32)
            return float(value), free(scale_M * (errors_M + moved_M + noise_M * (start_M + step_M)))

        limits = {"maxiter": _STEPS, "maxfun": _STEPS, "ftol": 1e-7, "gtol": 0}
        found = scipy.optimize.minimize(cost, np.zeros_like(start_M), jac=True, method="L-BFGS-B", options=limits)
        step_M = scale_M * free(found.x)
        self._multipliers_M, log_odds = start_M + step_M, log_odds + self._pull(step_M)
        return log_odds, free(scale_M * self.errors(expit(log_odds))) / scale_M
