"""Penalties written as text, such as ``0.5 * l1 + nuclear(rows=hour)``.

The text is parsed as a Python expression, and the few forms allowed are walked by hand.
Nothing is evaluated.
"""

import ast
import re
import warnings
from dataclasses import MISSING, fields
from typing import Any

from tenreg import penalties
from tenreg.penalties import Penalty

_KINDS: dict[str, Any] = {
    "l1": penalties.L1,
    "group": penalties.Group,
    "nuclear": penalties.Nuclear,
    "overlapped_nuclear": penalties.OverlappedNuclear,
    "tensor_nuclear": penalties.TensorNuclear,
    "pairwise_nuclear": penalties.PairwiseNuclear,
    "hierarchical": penalties.Hierarchical,
    "total_variation": penalties.TotalVariation,
    "tv": penalties.TotalVariation,
    "latent": penalties.Latent,
    "symmetric": penalties.Symmetric,
    "non_negative": penalties.NonNegative,
}
# These take other penalties, by position.
_INNER = ("penalty", "parts")
_WORDS = {"None": None, "none": None, "inf": float("inf")}
# A hyphen within a name, as against one in the quoted name of a file.
_HYPHENS = re.compile(r"""-(?=(?:nuclear|variation|negative)(?:[^'"]*['"][^'"]*['"])*[^'"]*$)""")
_LONGEST = 2000
_EXAMPLE = "write it like 'group(per=2)' or '0.5*l1 + nuclear(rows=0, cols=1)'"


def parse_penalty(text: str) -> Penalty | None:
    """Return the penalty that `text` spells, or None for plain ridge."""
    if text.strip().lower() in ("none", "ridge"):
        return None
    try:
        if len(text) > _LONGEST:
            raise ValueError("it is too long")
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(_HYPHENS.sub("_", text.strip()), mode="eval")
        return _penalty(tree.body)
    except SyntaxError, RecursionError, MemoryError, OverflowError, TypeError:
        raise ValueError(f"--penalty {text[:60]!r}: {_EXAMPLE}") from None
    except ValueError as error:
        raise ValueError(f"--penalty {text[:60]!r}: {error}") from None


def _penalty(node: ast.expr) -> Penalty:
    match node:
        case ast.BinOp(left, ast.Add(), right):
            return _penalty(left) + _penalty(right)
        case ast.BinOp(ast.Constant(int() | float() as factor), ast.Mult(), term) | ast.BinOp(
            term, ast.Mult(), ast.Constant(int() | float() as factor)
        ):
            return factor * _penalty(term)
        case ast.Name(name):
            return _built(name, [], {})
        case ast.Call(ast.Name(name), inner, keywords):
            arguments = {str(keyword.arg): _value(keyword.value) for keyword in keywords}
            if len(arguments) == len(keywords):
                return _built(name, inner, arguments)
    raise ValueError(_EXAMPLE)


def _built(name: str, inner: list[ast.expr], arguments: dict[str, Any]) -> Penalty:
    spellings = {key.replace("_", ""): kind for key, kind in _KINDS.items()}
    kind = spellings.get(name.lower().replace("_", ""))
    if kind is None:
        raise ValueError(f"there is no penalty {name!r}; choose from {', '.join(_KINDS)}, ridge")
    known = {field.name: field.default for field in fields(kind) if field.name not in _INNER}
    if len(known) == len(fields(kind)):
        if inner:
            raise ValueError(_EXAMPLE)
    elif not inner or (len(inner) > 1 and kind is not penalties.Latent):
        raise ValueError("write it like 'symmetric(l1)' or 'latent(0.3*l1, nuclear(rows=0))'")
    if stray := [key for key in arguments if key not in known]:
        raise ValueError(f"{name} takes {', '.join(known) or 'no arguments'}, not {stray[0]}")
    if absent := [key for key in known if known[key] is MISSING and key not in arguments]:
        raise ValueError(f"{name} needs an axis, as in '{name}({absent[0]}=0)'")
    if isinstance(path := arguments.get("graph"), str):
        from tenreg.io import read_graph

        arguments["graph"] = read_graph(path)
    return kind(*map(_penalty, inner), **arguments)


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(int() | float() | str() | None as value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
        case ast.Name(word):
            return _WORDS.get(word, word)
        case ast.Tuple(items) | ast.List(items):
            return tuple(map(_value, items))
    raise ValueError("an argument is a number, an axis name, or a list of those")
