"""Names that are usual for ids."""

import re

_SAMPLE_NAME = re.compile(
    r"(sample|subject|participant|patient|trial|obs|observation)s?([ _.-]?ids?)?|ids?", re.I
)
# Such as SubjID, patient_no and eid, but not lipid.
_ID_NAME = re.compile(
    r"(?i:(.*[ _.-])?(ids?|key)|[erps]id|(subj(ect)?|sub|participant|patient|pat|pt|sample"
    r"|case|record|row)[ _.-]?(ids?|no|nr|num|number|code|names?)\.?|subj)"
    r"|.*[a-z](ID|Id)s?"
)
_ROW_NAME = re.compile(r"(row_?)?index|unnamed: \d+|", re.I)


def names_rows(name: str) -> bool:
    """Tell whether a column has no name, or one that programs give to a saved index."""
    return _ROW_NAME.fullmatch(name) is not None


def names_samples(name: str) -> bool:
    """Tell whether a column, variable or dimension is called as sample ids usually are."""
    return _SAMPLE_NAME.fullmatch(name) is not None


def hints_ids(name: str) -> bool:
    """Tell whether a name is that of ids or codes, of the samples or of something else."""
    return (
        names_samples(name)
        or bool(name and names_rows(name))
        or _ID_NAME.fullmatch(name) is not None
    )
