"""Which of a file's arrays is meant."""

import numpy as np
import pytest

from tenreg.io._variables import Variable, choose_variable


def test_a_file_of_labels_alone_lists_them():
    labels = {name: Variable((3,), np.dtype(float), list, is_label=True) for name in ("a", "b")}
    with pytest.raises(ValueError, match=r"several arrays.*a \(3,\).*b \(3,\)"):
        choose_variable(labels, None, "x")
