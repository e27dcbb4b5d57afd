"""An exact interval for the difference between two paired proportions.

It inverts two one-sided score tests. Each p-value is the largest over the share of disagreements, a
nuisance parameter that is searched within its own 99.9% interval (Berger and Boos's method). Unlike
an interval built on the disagreements alone, it stays wide when there are none.
"""

import numpy as np
from numpy.typing import NDArray

TAIL = 0.025
_NUISANCE_RISK = 0.001
_NUISANCE_POINTS = 24
_BISECTIONS = 14
_WINDOW_DEVIATIONS = 9  # Outcomes further than this from the observed one have no weight.

Floats = NDArray[np.float64]


def paired_interval(wins: int, losses: int, total: int) -> tuple[float, float]:
    """95% bounds on (wins - losses) / total."""
    return _lower_bound(wins, losses, total), -_lower_bound(losses, wins, total)


def _lower_bound(wins: int, losses: int, total: int) -> float:
    log_factorial = np.concatenate([[0], np.log(np.arange(1, total + 1)).cumsum()])
    grid_wins, grid_losses = (axis.ravel() for axis in np.meshgrid(_window(wins, total), _window(losses, total)))
    possible = grid_wins + grid_losses <= total
    counts = np.stack([grid_wins, grid_losses, total - grid_wins - grid_losses])[:, possible]
    log_ways = log_factorial[total] - log_factorial[counts].sum(axis=0)
    fewest, most = _disagreement_range(wins + losses, total, log_factorial)

    def rejected(difference: float) -> bool:
        if abs(difference) > most:
            return True
        observed = _score(np.array(wins), np.array(losses), total, difference)
        extreme = _score(counts[0], counts[1], total, difference) >= observed - 1e-9
        shares = np.linspace(max(fewest, abs(difference)), most, _NUISANCE_POINTS)
        chances = np.stack([(shares + difference) / 2, (shares - difference) / 2, 1 - shares], axis=1)
        log_chances = np.log(np.maximum(chances, 1e-300))
        tails = np.exp(log_ways[extreme] + log_chances @ counts[:, extreme]).sum(axis=1)
        return bool(tails.max() + _NUISANCE_RISK <= TAIL)

    low, high = -1.0, (wins - losses) / total
    if high > 0:  # Test zero itself, as the verdict rests on it.
        low, high = (0.0, high) if rejected(0) else (low, 0.0)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if rejected(middle) else (low, middle)
    return low


def _window(count: int, total: int) -> NDArray[np.int64]:
    reach = int(_WINDOW_DEVIATIONS * (np.sqrt(count) + 4))
    return np.arange(max(0, count - reach), min(total, count + reach) + 1)


def _score(wins: NDArray[np.int64], losses: NDArray[np.int64], total: int, difference: float) -> Floats:
    """Tango's statistic: its variance uses the likeliest loss rate given the difference."""
    linear = difference * (2 * total - wins + losses) - wins - losses
    constant = -losses * difference * (1 - difference)
    loss_rate = (np.sqrt(np.maximum(linear**2 - 8 * total * constant, 0)) - linear) / (4 * total)
    variance = total * (2 * loss_rate + difference * (1 - difference))
    return np.asarray((wins - losses - total * difference) / np.sqrt(np.maximum(variance, 1e-12)))


def _disagreement_range(seen: int, total: int, log_factorial: Floats) -> tuple[float, float]:
    """The Clopper-Pearson interval, rounded outwards."""
    counts = np.arange(total + 1)
    log_ways = log_factorial[total] - log_factorial - log_factorial[::-1]

    def edge(outside: float, tail: slice) -> float:
        inside = seen / total
        for _ in range(2 * _BISECTIONS if inside != outside else 0):
            share = (inside + outside) / 2
            chance = np.exp(log_ways + counts * np.log(share) + (total - counts) * np.log1p(-share))[tail].sum()
            inside, outside = (share, outside) if chance > _NUISANCE_RISK / 2 else (inside, share)
        return outside

    return edge(0.0, slice(seen, None)), edge(1.0, slice(seen + 1))
