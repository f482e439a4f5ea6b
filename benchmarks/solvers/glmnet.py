"""R's glmnet, for the lasso on counts and survival. R loads the data before the clock starts."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from problem import Arrays, Problem
from solvers import Prepared

_PROGRAM = """
suppressMessages(library(glmnet))
at <- function(name) file.path(commandArgs(TRUE), name)
read <- function(name) readBin(at(name), "double", file.size(at(name)) / 8)
X <- matrix(read("X"), {rows})
y <- matrix(read("y"), {rows})
if (ncol(y) == 2) y <- cbind(time = y[, 2], status = y[, 1])
alphas <- read("alphas")
glmnet.control(fdev = 0, devmax = 1, epsnr = {tol} ^ 0.5, mxitnr = 200)
fit <- function(X, y) suppressWarnings(glmnet(
    X, y, "{loss}", lambda = alphas, standardize = FALSE, intercept = FALSE,
    thresh = {tol}, maxit = 1e8
))
invisible(fit(X[, 1:2], y))
input <- file("stdin", "r")
cat("ready\\n")
while (length(order <- readLines(input, 1))) {{
    if (order == "fit") path <- fit(X, y) else writeBin(as.vector(path$beta), at("coefs"))
    cat("done\\n")
}}
"""


def prepare(problem: Problem, tol: float, mode: str, threads: int) -> Prepared:
    scratch = TemporaryDirectory()
    folder, design = Path(scratch.name), problem.group_major_design()
    for name, values in ("X", design), ("y", problem.y), ("alphas", problem.alphas):
        np.asarray(values, float).T.tofile(folder / name)
    (folder / "fit.R").write_text(_PROGRAM.format(rows=len(design), tol=tol, loss=problem.loss))
    command, pipe = ["Rscript", folder / "fit.R", folder], subprocess.PIPE
    r = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
    r.stdout.readline()

    def ask(order: str) -> None:
        print(order, file=r.stdin, flush=True)
        r.stdout.readline()

    def collect(_: None) -> Arrays:
        ask("write")
        with scratch:
            return {"coefs": problem.from_group_major(np.fromfile(folder / "coefs"))}

    return lambda: ask("fit"), collect
