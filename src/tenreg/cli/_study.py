"""What `fit` and `evaluate` share: the model's flags, and the files that they read."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from tenreg.cli._console import flags_in_errors, noted
from tenreg.cli._options import (
    NO_ARRAY_FLAGS,
    NO_COMPANION_FLAGS,
    ArrayFlags,
    MaxIter,
    Seed,
    SideFlags,
    Switch,
    Tol,
)


@dataclass(frozen=True, kw_only=True)
class ModelFlags:
    """The estimator's settings.

    Parameters
    ----------
    penalty
        Such as l1, 'group(per=2)' or '0.5*l1 + nuclear(rows=0)'. Repeat the flag to compare
        several. By default, all that suit the data are compared.
    alpha
        The penalty's strength: cv (the default), pivotal, or a number.
    loss
        huber for outliers in Y, poisson for counts, cox for a Y of times and events; squared by
        default.
    ridge
        The strength of an added ridge term.
    average
        Average the candidates that do about equally well; by default, if no penalty is named.
    debias
        Refit without the penalty on the structure found.
    drop_outliers
        Leave out samples with a gross value; by default, unless alpha is a number.
    standardize
        Scale the covariates before penalizing.
    classify
        Take numbers in Y as classes. Text always is.
    cv
        The number of folds; 5 by default, or as many as there are groups.
    alphas
        The number of alphas in the search; 50 by default.
    jobs
        Threads that share the search.
    """

    penalty: tuple[str, ...] = ()
    alpha: float | Literal["cv", "pivotal"] = "cv"
    loss: Literal["squared", "huber", "poisson", "cox"] | None = None
    ridge: float | None = None
    average: Switch = None
    debias: Switch = None
    drop_outliers: Switch = None
    standardize: Switch = None
    classify: bool = False
    cv: int | None = None
    alphas: int | None = None
    tol: Tol = None
    max_iter: MaxIter = None
    seed: Seed = None
    jobs: int | None = None

    def settings(self) -> dict[str, Any]:
        """Return the estimator's keyword arguments."""
        from tenreg.cli._penalty_text import parse_penalty

        names = {"seed": "random_state", "jobs": "n_jobs"}
        given = {names.get(k, k): v for k, v in asdict(self).items() if v is not None}
        del given["penalty"], given["classify"]
        if self.loss and self.classify:
            raise ValueError("--loss is for regression, and does not go with --classify")
        penalties = [parse_penalty(text) for text in self.penalty if self.penalty != ("auto",)]
        if penalties:
            given["penalty"] = penalties if len(penalties) > 1 else penalties[0]
        if self.alpha == "cv":
            del given["alpha"]
        elif len(penalties) != len(self.penalty) or len(penalties) > 1:
            raise ValueError("comparing penalties needs --alpha cv")
        elif {self.average, self.cv, self.alphas, self.jobs} != {None}:
            raise ValueError("--average, --cv, --alphas and --jobs apply only to --alpha cv")
        return given


@dataclass(frozen=True)
class Study:
    """An unfitted estimator, the arguments of its `fit`, and what was read to make them."""

    estimator: Any
    X: Any
    y: Any
    extras: dict[str, Any]
    covariates: Any
    metadata: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class StudyFlags:
    """The data beside X and Y, and how to read and fit it all.

    Parameters
    ----------
    mask
        A file shaped like one sample, zero where covariates are to be ignored.
    confounders
        FILE or FILE:A,B with columns to adjust for, without penalty.
    groups
        FILE or FILE:NAME with labels of samples that depend on one another, such as a subject's.
    weights
        FILE or FILE:NAME with a weight for each sample.
    offset
        FILE or FILE:NAME with the logarithm of each sample's exposure, under --loss poisson.
    drop_unmatched
        Use only the samples whose id is in both X and Y.
    """

    mask: str | None = None
    confounders: str | None = None
    groups: str | None = None
    weights: str | None = None
    offset: str | None = None
    drop_unmatched: bool = False
    model: Annotated[ModelFlags, Parameter(name="*", group="Model")] = ModelFlags()
    x: Annotated[ArrayFlags, Parameter(group="Reading X")] = NO_ARRAY_FLAGS
    y: Annotated[ArrayFlags, Parameter(group="Reading Y")] = NO_ARRAY_FLAGS
    side: SideFlags = NO_COMPANION_FLAGS

    def files(self) -> list[Path]:
        """Return the files that these flags name."""
        from tenreg.cli._samples import split_source

        sources = filter(
            None, (self.mask, self.confounders, self.groups, self.weights, self.offset)
        )
        return [split_source(source)[0] for source in sources]

    def read(self, x_file: Path, y_file: Path) -> Study:
        """Read the files, and set up the estimator that suits them."""
        import numpy as np

        from tenreg import io
        from tenreg.cli import _samples

        model, mask, settings = self.model, self.mask, self.model.settings()
        x_options = self.x.options() | _samples.lazily()
        if mask and ".nii" in Path(mask.lower()).suffixes:
            x_options["mask"] = mask
        names = [*self.x.names(), "mask", "drop_unmatched"]
        with flags_in_errors(names, {"x.": x_file, "y.": y_file}):
            covariates, responses = io.read_pair(
                x_file, y_file, x=x_options, y=self.y.options(), drop_unmatched=self.drop_unmatched
            )
        notes = noted(x_file, covariates.notes) + noted(y_file, responses.notes)

        if covariates.mask is not None:
            settings["mask"] = covariates.mask
        elif mask:
            settings["mask"] = _samples.read_mask(mask, covariates.values.shape[1:])
        extras: dict[str, Any] = {}
        columns = None
        if self.confounders:
            extras["confounders"] = _samples.companion(
                self.confounders, covariates, self.side, notes
            )
            columns = _samples.split_source(self.confounders)[1]
        for name, flag, source in (
            ("groups", "--groups", self.groups),
            ("sample_weight", "--weights", self.weights),
            ("offset", "--offset", self.offset),
        ):
            if source:
                frame = _samples.companion(source, covariates, self.side, notes)
                extras[name] = _samples.one_column(frame, flag)

        classifies = model.classify or (responses.values.dtype.kind == "U" and not model.loss)
        layout = io.layout_of(x_file, covariates, x_options)
        return Study(
            _estimator_class(classifies, model.alpha == "cv")(**settings),
            _samples.labelled(_samples.loaded_if_small(covariates)),
            np.asarray(responses.values) if classifies else _samples.labelled(responses),
            extras,
            covariates,
            {"notes": notes, "x": layout, "confounders": columns},
        )


type XFile = Annotated[
    Path,
    Parameter(
        name="X",
        help="The covariates: .npy, .npz, .mat, .nc, .zarr, .nii, .fif, .rds, .rda or a table.",
    ),
]
type YFile = Annotated[Path, Parameter(name="Y", help="The responses, or class labels.")]
type Flags = Annotated[StudyFlags, Parameter(name="*")]
NO_FLAGS = StudyFlags()


def _estimator_class(classifies: bool, searches: bool) -> Any:
    import tenreg

    if classifies:
        return tenreg.TensorClassifierCV if searches else tenreg.TensorClassifier
    return tenreg.TensorRegressionCV if searches else tenreg.TensorRegression
