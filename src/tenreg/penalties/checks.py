"""The checks that every penalty must pass, built in or not."""

import numpy as np

from tenreg.numerics.arrays import Axes, largest, per_problem, total
from tenreg.penalties.base import Penalty


def check_penalty(penalty: Penalty, shape: Axes, *, tol: float = 1e-8, seed: int = 0) -> None:
    """Raise AssertionError unless a penalty's norm, dual norm and proximal map agree.

    The checks run on random tensors of the given shape, to a relative tolerance `tol`.
    """
    generator = np.random.default_rng(seed)
    G, H = generator.standard_normal((2, *shape))
    resolved = penalty.resolve(shape)
    if null := resolved.null_space(shape):
        # The dual norm is finite only without a part in the null space.
        ignored = null.project(np.abs(G))
        G, H = G - null.project(G), H - null.project(H)
    # A step of zero projects on the tensors where the norm is finite.
    A, B = penalty.prox(G, 0.0), penalty.prox(H, 0.0)
    size, dual = penalty(A), penalty.dual_norm(G)

    def require(holds: bool | np.bool_, claim: str) -> None:
        if not holds:
            raise AssertionError(f"{penalty!r} on shape {shape}: {claim}.")

    require(size > 0 and penalty(0 * A) == 0, "a norm is zero at zero and positive elsewhere")
    factor = 3 if (cone := resolved.constraint()) and not cone.is_signed else -3
    apart = abs(penalty(factor * A) - 3 * size)
    require(apart <= 3 * tol * size, "a norm scales with its argument")
    if null:
        require(abs(penalty(A + ignored) - size) <= tol * size, "a norm ignores its null space")
    require(penalty(A + B) <= (1 + tol) * (size + penalty(B)), "the triangle inequality holds")
    require(np.vdot(G, A) <= (1 + tol) * dual * size, "the dual norm bounds inner products")
    left = np.abs(penalty.prox(G, 1.001 * dual)).max()
    require(left <= (tol if null else 0), "a step above the dual norm gives zero")
    for step in (0.2 * dual, 0.9 * dual):
        # Together these two conditions characterise the proximal map.
        shrunk = penalty.prox(G, step)
        rest = (G - shrunk) / step
        if null and factor < 0:
            require(np.abs(null.project(rest)).max() <= tol, "the prox keeps the null space's part")
            rest -= null.project(rest)
        require(abs(penalty.dual_norm(rest) - 1) <= tol, "the prox removes a dual unit vector")
        apart = abs(np.vdot(rest, shrunk) - penalty(shrunk))
        require(apart <= tol * size, "what the prox removes is a subgradient at its result")

    batch, steps = np.stack([G, H]), np.array([0.2, 0.5]) * dual
    require(resolved.resolve(shape) == resolved, "resolving twice changes nothing")
    shrunk = resolved.shrink(batch, per_problem(steps, batch))
    apart = np.abs(shrunk - [penalty.prox(G, steps[0]), penalty.prox(H, steps[1])]).max()
    require(apart <= tol * np.abs(batch).max(), "a batch shrinks as its tensors do alone")
    apart = abs(total(resolved.values(np.stack([A, B])))[0] - size)
    require(apart <= tol * size, "a batch has the norms of its tensors")
    require(abs(largest(resolved.duals(batch))[0] - dual) <= tol * dual, "so has its dual")
