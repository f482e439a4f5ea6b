"""L-BFGS for many independent problems at once."""

from collections import deque
from collections.abc import Callable

import numpy as np

from tenreg.interruption import checkpoint

type Objective = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

MEMORY = 25


def minimize(
    objective: Objective,
    start: np.ndarray,
    scale: np.ndarray,
    accuracy: np.ndarray,
    steps: int,
    memory: int = MEMORY,
) -> tuple[np.ndarray, int]:
    """Descend from each row of `start`; return the points and the evaluations used.

    `objective` maps points to values and gradients, and `scale` estimates the diagonal of the
    inverse Hessian. A row is done once its next step promises less than `accuracy`. Every row
    runs its own line search, so that one evaluation serves them all.
    """
    point = start
    value, gradient = objective(point)
    history: deque[tuple[np.ndarray, np.ndarray, np.ndarray]] = deque(maxlen=memory)
    length, stretch = np.ones(len(point)), np.ones(len(point))
    for step in range(1, steps + 1):
        checkpoint()
        direction = _direction(gradient, history, scale * stretch[:, None])
        slope = np.vecdot(gradient, direction)
        if np.all((-slope <= accuracy) | (length < 1e-12)):
            return point, step
        # A step longer than the point itself says nothing useful, and its value may overflow.
        reach = np.linalg.norm(point, axis=1) / (np.linalg.norm(direction, axis=1) + 1e-150)
        length = np.minimum(length, reach)
        move = length[:, None] * direction
        new_value, new_gradient = objective(point + move)
        # Once values differ by rounding alone, the slope tells whether the step helped.
        level = new_value <= value + 1e-14 * np.abs(value)
        flatter = np.abs(np.vecdot(new_gradient, direction)) <= -0.9 * slope
        accepted = (new_value < value + 1e-4 * length * slope) | (level & flatter)
        change = np.where(accepted[:, None], new_gradient - gradient, 0.0)
        bend = np.vecdot(move, change)
        convex = bend > 0
        if convex.any():
            history.append((move, change, 1 / np.where(convex, bend, np.inf)))
            np.divide(bend, np.vecdot(change, scale * change), out=stretch, where=convex)
        point = np.where(accepted[:, None], point + move, point)
        value, gradient = np.where(accepted, new_value, value), gradient + change
        length = np.where(accepted, np.where(convex, 1.0, np.minimum(3 * length, 1e3)), length / 4)
    return point, steps


def _direction(
    gradient: np.ndarray,
    history: deque[tuple[np.ndarray, np.ndarray, np.ndarray]],
    scale: np.ndarray,
) -> np.ndarray:
    direction, weights = -gradient, []
    for move, change, inverse_bend in reversed(history):
        weights.append(inverse_bend * np.vecdot(move, direction))
        direction -= weights[-1][:, None] * change
    direction *= scale
    for (move, change, inverse_bend), weight in zip(history, reversed(weights), strict=True):
        direction += (weight - inverse_bend * np.vecdot(change, direction))[:, None] * move
    return direction
