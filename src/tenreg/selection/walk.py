"""Walking down a grid of strengths until the held-out error has stopped falling."""

from collections.abc import Callable, Iterable, Iterator
from math import inf


def walk[Step](
    steps: Iterable[Step],
    error: Callable[[Step], float],
    *,
    patience: int,
    is_early: Callable[[Step, Step], bool] = lambda step, best: False,
    required: int = 1,
    planned: float = inf,
    least_gain: float = 1e-4,
) -> Iterator[Step]:
    """Yield `steps` until `patience` in a row have not lowered the error by `least_gain`.

    The first `required` are always taken. While a step `is_early`, given the best so far, a flat
    error is a plateau and not the end. Past the `planned` steps, the first that gains under 1% is
    the last.
    """
    fruitless, previous, least = 0, inf, inf
    for count, step in enumerate(steps, 1):
        yield step
        latest, is_extra = error(step), count >= planned
        if count == 1 or latest < least:
            best, least = step, latest
        is_falling = latest < previous * (1 - (0.01 if is_extra else least_gain))
        fruitless = 0 if is_falling or is_early(step, best) else fruitless + 1
        if count >= required and fruitless >= (1 if is_extra else patience):
            return
        previous = latest
