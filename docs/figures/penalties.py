"""Draws the picture of each structure: python docs/figures/penalties.py"""

from pathlib import Path

import numpy as np
from matplotlib import colormaps, image

SIDE, SLICES, PIXELS = 12, 4, 5
SHAPE = (SIDE, SIDE, SLICES)
rng = np.random.default_rng(0)
i, j, k = np.ogrid[:SIDE, :SIDE, :SLICES]


def noise():
    """Entries of either sign, all large enough to see."""
    return rng.choice([-1, 1], SHAPE) * rng.uniform(0.4, 1, SHAPE)


def bump(index, centre):
    return np.exp(-(((index - centre) / 2.4) ** 2))


def wave(index, halves):
    """Cosines are centred and orthogonal, and the eye can follow them."""
    return np.cos(np.pi * halves * (index + 0.5) / index.size)


def per_slice(*values):
    return np.array(values)[k]


rows, columns = [bump(i, 2), bump(i, 9)], [bump(j, 2), bump(j, 9)]
core = [[wave(k, 0), wave(k, 1)], [-wave(k, 1), 0.4 * wave(k, 0) - 0.7 * wave(k, 1)]]
STRUCTURES = {
    "entries": noise() * (rng.random(SHAPE) < 0.04),
    "fibers": noise() * (rng.random((1, SIDE, SLICES)) < 0.17),
    "slices": noise() * (k == 1),
    "tails": noise() * (i < rng.integers(0, 8, (1, SIDE, SLICES))),
    "low-rank-slices": wave(i, k + 1) * wave(j, per_slice(2, 1, 1, 3)) * (k != 2),
    "unfolding": wave(i, 2) * noise()[:1],
    "tucker": sum(rows[a] * columns[b] * core[a][b] for a in range(2) for b in range(2)),
    "cp": bump(i, 3) * bump(j, 3) * per_slice(1, 0.7, 0.3, 0)
    - bump(i, 8) * bump(j, 8) * per_slice(0, 0.4, 1, 0.6),
    "pairwise": wave(i, 1) * wave(j, 1) + wave(i, 4) * wave(k, 1) + wave(j, 4) * wave(k, 2),
    "sum": noise() * (k % 2 == 0) * (rng.random(SHAPE) < 0.3),
    "dense": noise(),
    "plateaus": (np.hypot(i - 3, j - 4) < 3) * (k < 3)
    - 0.6 * (np.hypot(i - 9, j - 8) < 2.5) * (k > 0),
    "latent": 0.4 * wave(i, 1) * wave(j, 1) + np.sign(noise()) * (rng.random(SHAPE) < 0.03),
    "hubs": (rows_of_hub := noise() * (i == 3)) + rows_of_hub.swapaxes(0, 1),
}


def picture(tensor):
    """The slices `tensor[:, :, k]` side by side, framed, with a clear gap between them."""
    colours = colormaps["RdBu_r"](0.5 + 0.45 * tensor / np.abs(tensor).max())
    panels = []
    for panel in np.moveaxis(colours.repeat(PIXELS, 0).repeat(PIXELS, 1), 2, 0):
        framed = np.full((len(panel) + 2, len(panel) + 2, 4), (0.5, 0.5, 0.5, 1))
        framed[1:-1, 1:-1] = panel
        panels += [framed, np.zeros((len(framed), PIXELS, 4))]
    return np.hstack(panels[:-1])


for name, tensor in STRUCTURES.items():
    image.imsave(Path(__file__).with_name(f"structure-{name}.png"), picture(tensor))
