"""A fit's structure in plain words."""

from dataclasses import replace

import numpy as np

from tenreg.inference.pattern import shares_of
from tenreg.models.inputs.labels import Labels
from tenreg.models.tensor.verdict import LISTED, listed
from tenreg.penalties import Structure


def found(
    structure: Structure, coef: np.ndarray, pattern: np.ndarray | None, labels: Labels
) -> list[str]:
    """Return the lines that name the structure of coefficients that are not all zero."""
    lines = [
        f"The coefficients are symmetric in {labels.dims[a]} and {labels.dims[b]}."
        for a, b in structure.mirrors
    ]
    if structure.parts is None or structure.structures is None:
        return [*lines, _found(structure, shares_of(coef, pattern, structure.axes), labels)]
    lines.append(f"The coefficients are a sum of {len(structure.parts)} parts.")
    for at, (own, part) in enumerate(zip(structure.structures, structure.parts, strict=True)):
        words = "It is zero." if own.is_empty else found(own, part, pattern, labels)[-1]
        lines.append(f"  Part {at + 1}: {words}")
    return lines


def _found(structure: Structure, shares: np.ndarray, labels: Labels) -> str:
    if structure.kind == "dense":
        return "Every coefficient takes part; no sparse or low-rank structure is imposed."
    if structure.kind == "plateaus":
        return _plateaus(structure, labels)
    if structure.kind == "sparse" or structure.support.size > 1:
        return _blocks(structure, shares, labels)
    assert structure.ranks is not None
    if structure.kind == "pairwise":
        pairs = zip(structure.factors, structure.ranks, strict=True)
        ranks = (f"{labels.dims[a]} x {labels.dims[b]} of rank {rank}" for (a, b), rank in pairs)
        return f"Found pairwise interactions: {', '.join(ranks)}."
    rank = tuple(structure.ranks.tolist()) if structure.kind == "tucker" else structure.ranks.item()
    name = {"tucker": "Tucker rank", "cp": "CP rank", "matrix": "rank"}[structure.kind]
    return f"Found a pattern of {name} {rank}."


def _blocks(structure: Structure, shares: np.ndarray, labels: Labels) -> str:
    axes, support, names = structure.axes, structure.distinct, []
    for index in map(tuple, np.argwhere(support)[np.argsort(-shares[support], kind="stable")]):
        name = ", ".join(str(labels.label(axis, at)) for axis, at in zip(axes, index, strict=True))
        rank = "" if structure.ranks is None else f" (rank {structure.ranks[index]})"
        names.append((f"({name})" if len(axes) != 1 else name) + rank)
    noun = (
        "entries"
        if len(axes) == len(labels.dims)
        else "slices"
        if len(axes) == 1
        else "fibers"
        if len(axes) == len(labels.dims) - 1
        else "groups"
    )
    where = " x ".join(labels.dims[axis] for axis in axes)
    total = replace(structure, support=np.ones_like(support)).distinct.sum()
    noun = f"distinct {noun}" if total < support.size else noun
    return f"Found {len(names)} of {total} {noun} ({where}), largest first: {listed(names)}."


def _plateaus(structure: Structure, labels: Labels) -> str:
    assert structure.levels is not None
    names = list(map(str, structure.levels))
    for at, level in enumerate(structure.levels[:LISTED]):
        entries = np.argwhere((structure.plateaus == at) & structure.distinct)
        middle = entries[np.argmin(np.sum((entries - entries.mean(axis=0)) ** 2, axis=1))]
        where = ", ".join(str(labels.label(axis, index)) for axis, index in enumerate(middle))
        size = f"on {len(entries)} entries around" if len(entries) > 1 else "at"
        names[at] = f"{level:.3g} {size} ({where})"
    noun = "plateaus" if len(names) > 1 else "plateau"
    return (
        f"Found {len(names)} {noun} ({' x '.join(labels.dims)}), strongest first: {listed(names)}."
    )
