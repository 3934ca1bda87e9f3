"""CSV files."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from napari_prdenoise.io.atomic import atomic_path


def _as_text(cell: object) -> object:
    """Spreadsheets run text that starts like a formula, unless an apostrophe leads it."""
    formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula else cell


def write_csv(path: Path, rows: Iterable[Sequence[object]], overwrite: bool = False) -> None:
    """Write rows atomically, in UTF-8 with the mark that spreadsheets need to recognise it."""
    with (
        atomic_path(path, overwrite=overwrite) as draft,
        draft.open("w", newline="", encoding="utf-8-sig") as file,
    ):
        csv.writer(file).writerows([_as_text(cell) for cell in row] for row in rows)
