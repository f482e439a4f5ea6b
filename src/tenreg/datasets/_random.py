"""Random streams for the generators."""

import numpy as np

type RandomState = int | np.random.Generator | None


def coefficient_stream(random_state: RandomState) -> np.random.Generator:
    return np.random.default_rng(random_state)


def sample_stream(random_state: RandomState) -> np.random.Generator:
    """A stream apart from the coefficients': with one seed for both, X would repeat them."""
    if isinstance(random_state, int | np.integer):
        return np.random.default_rng(random_state).spawn(1)[0]
    return np.random.default_rng(random_state)
