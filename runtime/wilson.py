"""Wilson's interval for a share of right answers."""

_Z_95 = 1.96


def wilson(share: float, trials: float) -> tuple[float, float]:
    """95%, in percent."""
    prior = _Z_95**2 / trials
    centre, half = share + prior / 2, (prior * share * (1 - share) + prior**2 / 4) ** 0.5
    low, high = (round(float(100 * (centre + sign * half) / (1 + prior)), 2) for sign in (-1, 1))
    return abs(low), high
