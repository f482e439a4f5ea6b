"""How the solver's ``(problems, columns, responses)`` arrays map to batches of tensors."""

from math import prod

from tenreg.numerics.arrays import Array, Axes, namespace


class Layout:
    """In memory a tensor's axes come in the given `order`. The last `n_responses` are responses."""

    def __init__(self, shape: Axes, order: Axes, n_responses: int) -> None:
        self.shape, self.order, self.n_responses = shape, order, n_responses
        self._stored = tuple(shape[axis] for axis in order)
        self._covariates = self._stored[: len(shape) - n_responses]
        self._to_memory = (0, *(axis + 1 for axis in order))
        self._to_tensor = tuple(self._to_memory.index(axis) for axis in range(len(shape) + 1))
        self._is_natural = self._to_memory == self._to_tensor == tuple(range(len(shape) + 1))

    @classmethod
    def natural(cls, covariates: Axes, responses: Axes) -> Layout:
        """Return the layout of the design's own column order."""
        shape = covariates + responses
        return cls(shape, tuple(range(len(shape))), len(responses))

    def tensor(self, flat: Array) -> Array:
        """View flat coefficients as tensors."""
        xp = namespace(flat)
        stored = xp.reshape(flat, (-1, *self._stored))
        return stored if self._is_natural else xp.permute_dims(stored, self._to_tensor)

    def column_tensor(self, values: Array) -> Array:
        """View one value per column as a tensor that broadcasts against a batch."""
        xp, shape = namespace(values), (1, *self._covariates, *(1,) * self.n_responses)
        return xp.permute_dims(xp.reshape(values, shape), self._to_tensor)

    def flat(self, tensor: Array) -> Array:
        """Undo `tensor` or `column_tensor`."""
        xp = namespace(tensor)
        stored = tensor if self._is_natural else xp.permute_dims(tensor, self._to_memory)
        return xp.reshape(stored, (tensor.shape[0], prod(self._covariates), -1))
