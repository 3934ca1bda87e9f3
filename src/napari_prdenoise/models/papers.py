"""The papers that the networks come from."""

from collections.abc import Iterable
from typing import NamedTuple


class Paper(NamedTuple):
    """`short` is how it is cited in a sentence."""

    short: str
    reference: str
    doi: str


# By how the name of an architecture starts.
PAPERS = {
    "fusion": Paper(
        "Wang, Hu and Guan (2024)",
        "Wang T, Hu Z, Guan Y (2024). An efficient lightweight network for image denoising using "
        "progressive residual and convolutional attention feature fusion. Scientific Reports.",
        "10.1038/s41598-024-60139-x",
    ),
    "feature-space": Paper(
        "Aghajarian, McInroy and Muknahallipatna (2020)",
        "Aghajarian M, McInroy JE, Muknahallipatna S (2020). Deep learning algorithm for Gaussian "
        "noise removal from images. Journal of Electronic Imaging 29(4), 043005.",
        "10.1117/1.JEI.29.4.043005",
    ),
}


def papers_behind(architectures: Iterable[str]) -> list[Paper]:
    """Each of them once."""
    names = set(architectures)
    return [paper for start, paper in PAPERS.items() if any(x.startswith(start) for x in names)]
