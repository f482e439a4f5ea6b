"""MNE's files of epochs: X is their signals, Y their events' names, beside their metadata."""

from pathlib import Path

import numpy as np

from tenreg.io._checks import parsing, require
from tenreg.io._variables import Variable
from tenreg.models.inputs.epochs import epoch_arrays, epoch_axes


def fif_variables(path: Path) -> dict[str, Variable]:
    mne = require("mne", "mne")
    with parsing("MNE's epochs (cut a continuous recording into epochs first)"):
        epochs = mne.read_epochs(path, preload=False, verbose="error")
    axes, count = epoch_axes(epochs), len(epochs.events)
    shape, coords = (count, *map(len, axes.values())), {k: np.array(v) for k, v in axes.items()}
    names = {code: name for name, code in epochs.event_id.items()}
    columns = {} if epochs.metadata is None else dict(epochs.metadata.items())
    columns["Y"] = [names[code] for code in epochs.events[:, 2]]
    variables = {
        name: Variable(
            (count,), (own := np.asarray(column)).dtype, own.copy, ("sample",), is_label=name != "Y"
        )
        for name, column in columns.items()
    }
    signals = Variable(
        shape, np.dtype(float), lambda: epoch_arrays(epochs)[0], ("sample", *axes), coords
    )
    return variables | {"X": signals}
