"""Batches whose second axis holds several parts, one after another."""

from tenreg.numerics.arrays import Array, namespace


def repeated(batch: Array, copies: int) -> Array:
    """Return the batch in which each part is a copy of this one."""
    return namespace(batch).concat([batch] * copies, axis=1)


def summed(batch: Array, copies: int) -> Array:
    """Add up the parts of a ``(problems, columns, responses)`` batch."""
    xp = namespace(batch)
    return xp.sum(xp.reshape(batch, (batch.shape[0], copies, -1, batch.shape[2])), axis=1)
