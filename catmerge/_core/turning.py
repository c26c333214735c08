"""Where effects that may rise and then fall, or the reverse, do best to turn."""

import numpy as np

from .arrays import Floats
from .kernel import kernel
from .rules import AT_AN_END, NEVER, Rules


def turning_point(rules: Rules, weight: Floats, mean: Floats) -> int:
    """How many levels along the order follow `rules.monotone` in the best fit; the rest go against it."""
    if rules.turn == NEVER:
        return len(mean)
    mean = rules.monotone * (mean - mean.mean())
    fit = _isotonic_fit(weight, mean) + _isotonic_fit(weight[::-1].copy(), mean[::-1].copy())[::-1]
    return len(mean) * int(fit[-1] >= fit[0]) if rules.turn == AT_AN_END else int(fit.argmax())


@kernel
def _isotonic_fit(weight: Floats, mean: Floats) -> Floats:
    """For each prefix, the sum of squares that its best rising fit explains (adjacent violators)."""
    n = len(mean)
    held, total, explained, blocks = np.empty(n), np.empty(n), np.zeros(n + 1), 0
    fit = np.zeros(n + 1)
    for i in range(n):
        size = weight[i] + 1e-300
        amount = size * mean[i]
        while blocks > 0 and total[blocks - 1] / held[blocks - 1] > amount / size:
            blocks -= 1
            size, amount = size + held[blocks], amount + total[blocks]
        held[blocks], total[blocks] = size, amount
        explained[blocks + 1] = fit[i + 1] = explained[blocks] + amount * (amount / size)
        blocks += 1
    return fit
