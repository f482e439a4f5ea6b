"""What the ways to solve a problem cost, in multiplications at full speed.

Every fitted constant of the solvers is here. They choose between routes to the same certified
answer, so a poor estimate loses time and nothing else.
"""

from dataclasses import dataclass
from math import inf, prod

from tenreg.designs.base import Design
from tenreg.problem.problem import Problem
from tenreg.problem.smooth import Smooth

# Reading a matrix from memory takes as long as multiplying it by this many right-hand sides.
MEMORY_SIDES = 5
# One processor cycle, and the interpreter's work in one step of descent.
CYCLE, INTERPRETED_STEP = 10, 5e6
# As a rule, the sweeps that an alpha needs, and the steps that a batch needs besides one per alpha.
SWEEPS_PER_ALPHA, STEPS_PER_BATCH = 10, 15
# The same for a change of the lasso's support, and how many an alpha needs at least.
INTERPRETED_PIVOT, PIVOTS_PER_ALPHA = 2e6, 5
NEWTON_STEPS_PER_ALPHA = 8
# Total variation's proximal map for each entry, and how often an alpha splits its plateaus.
CUT_PER_ENTRY, ROUNDS_PER_ALPHA = 20_000, 3
# Wider Hessians outgrow the second cache.
CACHED_WIDTH = 300
# Descent gets at least so many steps before ADMM is set up.
STEPS_BEFORE_ADMM = 120


@dataclass
class Workload:
    """So many alphas on so many working columns, of which a share `density` is not zero.

    Attributes
    ----------
    block : int
        The number of columns in one of the penalty's blocks.
    prepared : bool
        Whether the last batch had the same columns, and left their Gram matrices.
    sides : int
        The right-hand sides of one alpha.
    together : float
        How many alphas descent takes at once.
    descent, step : float
        The cost of proximal gradient descent, and of one of its steps on the whole batch.
    """

    problem: Problem
    alphas: int
    width: int
    block: int
    density: float
    prepared: bool

    def __post_init__(self) -> None:
        problem, width = self.problem, self.width
        self.rows, self.sides = problem.design.shape[0], problem.n_folds * prod(problem.responses)
        #: The size of a Hessian.
        self.order = width * (prod(problem.responses) if problem.loss.couples_responses else 1)
        self.together = together = min(self.alphas, max(10 / self.sides, 1))
        # With more columns than rows, descent is the slower to converge.
        needed = (STEPS_PER_BATCH + together) * (2 if width > self.rows else 1)
        sides, steps = together * self.sides, needed * self.alphas / together
        rest = steps * (INTERPRETED_STEP + 120 * sides * width) * (2.5 if self.block > 1 else 1)
        each = steps * (sides + 4) * width
        by_grams = _gram(self) + each * width if problem.loss.is_plain else inf
        self.descent = rest + min(by_grams, each * 2 * self.rows)
        self.step = self.descent / needed


def row_products(design: Design, sides: int) -> float:
    """A step's products with the design."""
    return 2 * design.product_cost() * (sides + MEMORY_SIDES) + 20 * design.shape[0] * sides


def gram_products(width: int, folds: int, sides: int) -> float:
    """A step's products with Gram matrices."""
    return width**2 * (sides + MEMORY_SIDES * min(sides, folds))


def products(smooth: Smooth, sides: int) -> float:
    """A step's products, by the route that `smooth` takes."""
    if smooth.grams is None:
        return row_products(smooth.design, sides)
    return gram_products(smooth.width, smooth.grams.shape[0], sides)


def grams_pay(design: Design, folds: int, known: int, sides: int, steps: float) -> bool:
    """Say whether Gram matrices, of which `known` columns exist, pay within so many steps."""
    rows, width = design.shape
    saved = row_products(design, sides) + 1e6 - gram_products(width, folds, sides)
    return steps * saved > 0.6 * (rows + 200 * folds) * (width**2 - known**2)


def _gram(work: Workload) -> float:
    return 0 if work.prepared else work.rows * work.width**2 / 2


def sweep(work: Workload, density: float) -> float:
    """One sweep of coordinate descent over all folds and responses. Zeros cost little."""
    row = 40 + work.order / (4 if work.order < CACHED_WIDTH else 2)
    return CYCLE * work.sides * work.width * (15 + density * row)


def most_sweeps(work: Workload, budget: float) -> int:
    """After how many sweeps a problem is left to methods that mind conditioning less."""
    # Sweeps over a sparse fit are so cheap that many cost less than setting up another method.
    as_descent = work.descent / work.alphas / sweep(work, work.density)
    most = max(CYCLE * 3e7 / sweep(work, 0.5), 300, 10 * as_descent)
    return int(
        min(most, max(budget / work.alphas / sweep(work, work.density), 3 * SWEEPS_PER_ALPHA))
    )


def coordinate_descent(work: Workload) -> float:
    """Sweeps, with the Gram matrices and their rotation unless those are `prepared`."""
    width, size = work.order, work.block
    rotation = (size > 1) * width * (width * (10 + size / 3) + 1000 + 300 * size + size**2)
    setup = (
        0 if work.prepared else CYCLE * (work.problem.n_folds * (10 * width**2 + rotation) + 5e5)
    )
    return _gram(work) + setup + work.alphas * SWEEPS_PER_ALPHA * sweep(work, work.density)


def active_set(work: Workload) -> float:
    """The Gram matrices, and a few changes of support for each alpha and response."""
    size = min(work.density * work.width, work.rows)
    pivot = INTERPRETED_PIVOT + size**3 + 2 * CYCLE * size * work.width
    return _gram(work) + work.alphas * work.sides * (PIVOTS_PER_ALPHA + size / 4) * pivot


def most_pivots(work: Workload) -> int:
    """After how many changes of support rounding must be making them cycle."""
    return 20 * min(work.rows, work.width) + 100


def prox_newton(work: Workload) -> float:
    """One quadratic model. Two or so are needed, but descent takes twice its usual steps too."""
    gram = work.rows * work.order**2 / 2
    models = work.problem.n_folds * (gram + 10 * CYCLE * work.rows * work.order)
    # Several classes take many more models, because one stretch cannot follow all their curvatures.
    return (models - _gram(work) + coordinate_descent(work)) * (work.order / work.width) ** 2


def any_step(problem: Problem, is_low_rank: bool) -> float:
    """One step on all the columns at one alpha, with its proximal map."""
    size, sides = prod(problem.shape), problem.n_folds * prod(problem.responses)
    prox = problem.n_folds * size * (120 + 10 * is_low_rank * size**0.5)
    loss = 0 if problem.loss.is_quadratic else 800 * problem.design.shape[0] * sides
    return row_products(problem.design, sides) + loss + prox + INTERPRETED_STEP


def reweighting(work: Workload) -> float:
    """From a warm start, one Newton step between two fits is enough as a rule."""
    n, w, q = work.rows, work.width, prod(work.problem.responses)
    fit = n * n * (w / 2 + 2 * n + 2 * q) + n * w * q
    hessian = n * n * w + w * w * (n + q + 300) / 2
    return work.alphas * work.problem.n_folds * 1.2 * (2 * fit + hessian + 4e7)


def dual_newton(work: Workload, is_euclidean: bool) -> float:
    """A few systems over all rows and responses, for each alpha and fold."""
    problem, rows = work.problem, work.rows
    count = prod(problem.responses)
    order, size = rows * count, work.width * count
    step = 5 * INTERPRETED_STEP + order**2 * (order / 2 + 300)
    # The estimate of descent leaves out what only this comparison turns on.
    omitted = 0 if problem.loss.is_quadratic else 2 * INTERPRETED_STEP + 800 * rows * work.sides
    if is_euclidean:
        step += rows * work.width * (20 + rows * work.density / 2) + 400 * size
    else:
        step += order * size * (150 + order / 3) + 3 * _decomposition(size)
        omitted += work.together * problem.n_folds * _decomposition(size)
    steps = NEWTON_STEPS_PER_ALPHA * work.alphas * problem.n_folds
    return steps * step / (1 + omitted * work.alphas / work.together / work.step)


def _decomposition(size: int) -> float:
    """The proximal map of a nuclear norm on so many entries."""
    return INTERPRETED_STEP / 2 + 50 * size**1.5


def admm(work: Workload) -> float:
    """The decomposition that ADMM needs."""
    short, long = sorted((work.rows, work.width))
    step = short * long * max(work.alphas * work.sides, 12) + INTERPRETED_STEP
    steps = work.problem.n_folds * short**2 * (long + 12.5 * short) / step
    return max(steps, STEPS_BEFORE_ADMM) * work.step


def steps_per_rescaling(smooth: Smooth, problems: int, blocks: float) -> float:
    """How many steps cost as much as rescaling so many blocks of each problem."""
    by_rows = smooth.design.shape[0] * blocks * (blocks / 2 + 200)
    hessian = by_rows if smooth.grams is None else 100 * smooth.width * blocks
    own = hessian + blocks**3 + 300 * blocks**2 + 4e6
    return 2 + problems * own / (products(smooth, problems) + 4e6)


def has_eigenbases(problem: Problem, budget: float = 6e10) -> bool:
    """Say whether every fold's principal components fit in memory and in `budget`."""
    (rows, columns), folds = problem.design.shape, problem.n_folds
    short = min(rows, columns)
    fits = 8 * rows * ((folds + 4) * columns + 3 * folds * short) <= problem.memory / 2
    return fits and folds * short * (rows * columns + 8 * short**2) <= budget


def ridge_is_direct(problem: Problem, decompositions: int) -> bool:
    """Say whether so many singular value decompositions are faster than descent."""
    rows, columns = problem.design.shape
    return decompositions * rows * columns * min(rows, columns) <= 1.5e9


def plateaus(work: Workload) -> float:
    """A few cuts of the whole graph and small problems, against descent's cut in every step."""
    problems = work.alphas * work.problem.n_folds
    cut, small = CUT_PER_ENTRY * work.width, 100 * INTERPRETED_STEP
    return ROUNDS_PER_ALPHA * problems * (cut + small) / (1 + problems * cut / work.step)
