"""Draws penalties.png: run it from the repository's root."""

import matplotlib.pyplot as plt
import numpy as np

from tenreg import datasets as ds

SHAPE = (12, 12, 4)
rng = np.random.default_rng(0)
tails = np.arange(12)[:, None, None] < rng.integers(0, 7, (1, 12, 4))
TENSORS = {
    "L1()": ds.make_sparse_coef(SHAPE, 25, random_state=0),
    "Group(per=(1, 2))": ds.make_sparse_coef(SHAPE, 7, per=(1, 2), random_state=0),
    "Group(per=2)": ds.make_sparse_coef(SHAPE, 1, per=2, random_state=0),
    "Hierarchical(along=0)": rng.standard_normal(SHAPE) * tails,
    "Nuclear(rows=0, cols=1)": ds.make_low_rank_slices_coef(SHAPE, 3, 1, random_state=0),
    "OverlappedNuclear()": ds.make_tucker_coef(SHAPE, 2, random_state=0),
    "TensorNuclear()": ds.make_cp_coef(SHAPE, 1, random_state=0),
    "PairwiseNuclear()": ds.make_pairwise_coef(SHAPE, 1, random_state=0),
}

figure = plt.figure(figsize=(9, 5.4), layout="constrained")
for panel, (name, tensor) in zip(
    figure.subfigures(4, 2, wspace=0.06).T.flat, TENSORS.items(), strict=True
):
    panel.suptitle(name, family="monospace", size=10)
    limit = 0.7 * np.abs(tensor).max()
    for axes, matrix in zip(panel.subplots(1, 4), np.moveaxis(tensor, 2, 0), strict=True):
        axes.imshow(matrix, cmap="RdBu_r", vmin=-limit, vmax=limit)
        axes.set(xticks=[], yticks=[])
figure.savefig("docs/figures/penalties.png", dpi=80)
