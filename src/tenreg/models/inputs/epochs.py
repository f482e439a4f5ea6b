"""MNE's epochs as samples."""

import sys
from typing import Any

import numpy as np


def is_epochs(data: Any) -> bool:
    """Say whether `data` holds MNE's epochs, of signals or of their power, without importing it."""
    if "mne" not in sys.modules or not hasattr(data, "ch_names"):
        return False
    import mne

    return isinstance(data, mne.BaseEpochs | mne.time_frequency.EpochsTFR)


def epoch_axes(epochs: Any) -> dict[str, list[Any]]:
    """Return the names of the good data channels, and the labels of the other axes.

    A trigger channel would give the classes away. Other kinds count only if there are no others.
    """
    import mne

    brain = dict.fromkeys(("meg", "eeg", "csd", "seeg", "ecog", "dbs", "fnirs"), True)
    rest = dict.fromkeys(("eog", "ecg", "emg", "misc", "bio", "resp", "gsr"), True)
    picks = mne.pick_types(epochs.info, ref_meg=False, **brain)
    picks = picks if len(picks) else mne.pick_types(epochs.info, **rest)
    if not len(picks):
        raise ValueError("The epochs have no good data channel.")
    axes = {"channel": [epochs.ch_names[at] for at in picks]}
    if hasattr(epochs, "freqs"):
        axes["frequency"] = epochs.freqs.tolist()
    # Files keep the sampling rate in single precision, and their times must match those in memory.
    axes["time"] = np.round(epochs.times, 6).tolist()
    return axes


def epoch_arrays(epochs: Any) -> tuple[np.ndarray, dict[str, list[Any]]]:
    """Return the samples, and their `epoch_axes`."""
    import mne

    axes = epoch_axes(epochs)
    with mne.use_log_level("error"):
        return epochs.get_data(picks=axes["channel"]), axes
