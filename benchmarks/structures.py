"""The error of total variation and of latent penalties on truths that have their structure.

python benchmarks/structures.py [--seeds 5] [NAME ...]

Every penalty is cross-validated, with its debiasing. The error is |fit - truth| / |truth|, and a
penalty's figure is its mean over seeds. The rival is whichever other penalty has the least.
Fits to symmetric data are averaged with their transposes first, which helps only the rivals.
"""

import argparse

import numpy as np

import tenreg as tr
from environments import restart_with_threads

SIDE, SNR = 24, 3
ROWS, COLUMNS = tr.Group(per=0), tr.Group(per=1)
RIVALS = [None, tr.L1(), ROWS, COLUMNS, tr.Nuclear(rows=0), 0.2 * tr.L1() + tr.Nuclear(rows=0)]


def with_noise(rng, signal):
    return signal + signal.std() / SNR * rng.standard_normal(signal.shape)


def mirrored(array):
    return (array + array.mT) / np.sqrt(2)


def hub_matrix(rng):
    """Two nodes have edges to all others."""
    return mirrored(rng.standard_normal((SIDE, SIDE)) * (rng.permutation(SIDE) < 2))


def blobs(rng):
    pixels = np.moveaxis(np.indices((SIDE, SIDE)), 0, -1)
    discs = (np.linalg.norm(pixels - rng.uniform(4, SIDE - 4, 2), axis=-1) < 4 for _ in range(3))
    coef = sum(level * disc for level, disc in zip((1, -1, 0.7), discs, strict=True))
    X = rng.standard_normal((200, SIDE, SIDE))
    return X, with_noise(rng, np.tensordot(X, coef)), coef


def hubs_in_x(rng):
    coef, X = hub_matrix(rng), mirrored(rng.standard_normal((150, SIDE, SIDE)))
    return X, with_noise(rng, np.tensordot(X, coef)), coef


def hubs_in_y(rng):
    coef, X = hub_matrix(rng), rng.standard_normal((60, 1))
    noise = mirrored(rng.standard_normal((60, SIDE, SIDE)))
    return X, X[..., None] * coef + 2 * noise, coef[None]


def sparse_plus_low_rank(rng):
    low_rank = np.outer(*rng.standard_normal((2, SIDE)))
    spikes = rng.choice([-1, 1], (SIDE, SIDE)) * (rng.permutation(SIDE**2) < 12).reshape(SIDE, -1)
    coef = low_rank / np.linalg.norm(low_rank) + spikes / np.linalg.norm(spikes)
    X = rng.standard_normal((400, SIDE, SIDE))
    return X, with_noise(rng, np.tensordot(X, coef)), coef


def hubs(first):
    pair = first, first + 1
    return tr.Symmetric(tr.Latent(*(tr.Group(per=axis) for axis in pair)), pair)


CASES = {
    "blobs": (blobs, tr.TotalVariation() + 0.5 * tr.L1(), RIVALS),
    "hubs-in-x": (hubs_in_x, hubs(0), RIVALS),
    "hubs-in-y": (hubs_in_y, hubs(1), [None, tr.L1(), tr.Group(per=1), tr.Nuclear(rows=1)]),
    "sparse-plus-low-rank": (
        sparse_plus_low_rank,
        tr.Latent(0.3 * tr.L1(), tr.Nuclear(rows=0)),
        RIVALS,
    ),
}


def error(penalty, X, y, coef):
    grid = {} if penalty in (None, "auto") else {"ridge": 0, "alphas": 20, "eps": 0.02, "tol": 1e-3}
    fit = tr.TensorRegressionCV(penalty, **grid).fit(X, y).tensor_
    even = (fit + fit.mT) / 2 if np.array_equal(coef, coef.mT) else fit
    return [np.linalg.norm(own - coef) / np.linalg.norm(coef) for own in (even, fit)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    print("| Truth | Error | Best rival | Its error | Ratio | Ratio without averaging |")
    print("|---" * 6 + "|")
    for name in options.names:
        simulate, penalty, rivals = CASES[name]
        # The search's learned prior finds smoothness. On symmetric data it has the new penalties.
        penalties = [penalty, *rivals, *["auto"] * (not isinstance(penalty, tr.Symmetric))]
        draws = [simulate(np.random.default_rng(seed)) for seed in range(options.seeds)]
        ours, *others = np.mean([[error(own, *data) for own in penalties] for data in draws], 0)
        best, ratios = np.argmin(others, axis=0)[0], ours / np.min(others, axis=0)
        cells = f"{ours[0]:.3f} | {penalties[1 + best]} | {others[best][0]:.3f}"
        print(f"| {name} | {cells} | {ratios[0]:.2f} | {ratios[1]:.2f} |", flush=True)


if __name__ == "__main__":
    restart_with_threads(1)
    main()
