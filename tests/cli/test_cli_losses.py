"""Counts and survival times from files."""

import numpy as np
import pandas as pd
import pytest
from cases import outcomes

import tenreg as tr
from tenreg.cli import main

X = np.random.default_rng(7).standard_normal((60, 4, 3))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("X.npy", X)


def run(command):
    return main(command.split())


def test_survival_curves_equal_those_in_python(capsys):
    y = outcomes("cox", X[:, 0, 0])
    pd.DataFrame({"days": y[:, 1], "Dead": y[:, 0] > 0}).to_csv("y.csv", index=False, sep=";")
    assert run("fit X.npy y.csv --loss cox --alpha 0.05 --out m --p-values p.csv") == 0
    assert run("predict m X.npy --times 0.5,2 --out curves.csv") == 0
    wanted = tr.TensorRegression(alpha=0.05, loss="cox").fit(X, y).predict_survival(X, [0.5, 2])
    np.testing.assert_allclose(pd.read_csv("curves.csv"), wanted)
    assert run("predict m X.npy --offset y.csv:days --out other.csv") != 0
    assert "--offset needs a model that was fitted with --loss poisson" in capsys.readouterr().err


def test_an_offset_reaches_the_fit_and_the_predictions():
    y, offset = outcomes("poisson", X[:, 0, 0]), X[:, 1, 1]
    pd.DataFrame({"count": y, "log": offset}).to_csv("y.csv", index=False)
    flags = "--offset y.csv:log --out"
    assert run(f"fit X.npy y.csv --y.columns count --loss poisson --alpha 0.1 {flags} m") == 0
    assert run(f"predict m X.npy {flags} counts.csv") == 0
    model = tr.TensorRegression(alpha=0.1, loss="poisson").fit(X, y, offset=offset)
    wanted = model.predict(X, offset=offset)
    np.testing.assert_allclose(pd.read_csv("counts.csv")["prediction"], wanted)
