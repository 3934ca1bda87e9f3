"""What the Compare widget and the command show: a table, sentences and curves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from napari_prdenoise.arrays import Sliceable
from napari_prdenoise.metrics.checks.verdict import Verdict


class NamedImage(NamedTuple):
    """An image and the title of its column. A result may have its map, and its methods text."""

    name: str
    data: Sliceable
    uncertainty: Sliceable | None = None
    methods: str = ""


def _with_error(value: float, error: float) -> str:
    """Both to the error's second digit."""
    if not (1e-3 < error < 1e7 and abs(value) < 1e10):
        return f"{value:.5g} ± {error:.2g}"
    decimals = max(1 - math.floor(math.log10(error)), 0)
    return f"{value:z.{decimals}f} ± {error:.{decimals}f}"


class Row(NamedTuple):
    """A figure for each image, which is None where it does not apply, and any errors."""

    label: str
    values: Sequence[float | None]
    style: str = ""
    errors: Sequence[float] = ()

    def cells(self) -> list[str]:
        """The figures as text: empty where one does not apply, and "n/a" for NaN."""
        cells = []
        for i, value in enumerate(self.values):
            if value is None or math.isnan(value):
                cells.append("" if value is None else "n/a")
            elif self.errors and self.errors[i]:
                cells.append(_with_error(value, self.errors[i]))
            else:
                cells.append(format(value, self.style))
        return cells


@dataclass
class Report:
    """A table with a column for each image, sentences on how to read it, and curves.

    Attributes
    ----------
    curves, bands
        By column: a value for each plane or place along a line, and the error of each.
    curve_axis
        The image's axis that the curves run along, if they run along one.
    verdicts, methods
        By column: what the checks found, and how the image was made.
    records
        A table with its header, if the CSV file is to hold that in place of the figures.
    """

    names: list[str]
    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    curves: dict[int, Sequence[float]] = field(default_factory=dict)
    bands: dict[int, Sequence[float]] = field(default_factory=dict)
    curve_labels: tuple[str, str] = ("", "")
    curve_axis: int | None = None
    verdicts: dict[int, Verdict] = field(default_factory=dict)
    methods: dict[int, str] = field(default_factory=dict)
    records: list[Sequence[object]] = field(default_factory=list)

    @classmethod
    def of(cls, images: Sequence[NamedImage]) -> "Report":
        """With a column for each image, and no figures yet."""
        methods = {i: image.methods for i, image in enumerate(images) if image.methods}
        return cls([image.name for image in images], methods=methods)

    def findings(self, titles: Sequence[str]) -> list[str]:
        """The verdicts as sentences, under their columns' `titles` if there are several."""
        several = len(self.verdicts) > 1
        return [
            f"{titles[column]}: " * several + sentence
            for column, verdict in self.verdicts.items()
            for sentence in verdict.sentences()
        ]

    def as_text(self) -> str:
        """The table in aligned columns, and then the sentences, for a terminal."""
        table = [["", *self.names], *([row.label, *row.cells()] for row in self.rows)]
        first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        lines = [
            "  ".join([label.ljust(first), *map(str.rjust, cells, widths)])
            for label, *cells in table
        ]
        return "\n".join([*lines, "", *self.findings(self.names), *self.notes])

    def as_rows(self) -> list[Sequence[object]]:
        """For a CSV file: the table at full precision, the texts, and then the curves' points."""
        if self.records:
            return self.records
        columns = range(len(self.names))
        rows: list[Sequence[object]] = [["Figure", *self.names]]
        for row in self.rows:
            rows.append([row.label, *row.values])
            rows += [[f"{row.label}; error", *row.errors]] * bool(row.errors)
        checks = {column: " ".join(x.sentences()) for column, x in self.verdicts.items()}
        for label, texts in (("Check", checks), ("Methods", self.methods)):
            rows += [[label, *map(texts.get, columns)]] * bool(texts)
        along, label = self.curve_labels
        count = max(map(len, self.curves.values()), default=0)
        for name, curves in ((label, self.curves), ("Expected error", self.bands)):
            for i in range(count if curves and count > 1 else 0):
                values = (curves[c][i] if c in curves else None for c in columns)
                rows.append([f"{name}; {along.lower()} {i}", *values])
        return rows
