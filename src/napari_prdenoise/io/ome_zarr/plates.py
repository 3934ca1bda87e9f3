"""Where the images of a store lie: alone, in a collection, or in the wells of a plate."""

import string
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from yaozarrs import v05

from napari_prdenoise.io.metadata import Header

# The attributes of each group that holds images, by its path.
Groups = dict[str, dict[str, Any]]


def _row_name(row: int) -> str:
    """A to Z, and then AA."""
    return (_row_name(row // 26 - 1) if row >= 26 else "") + string.ascii_uppercase[row % 26]


def _new_plate(places: Sequence[tuple[int, int]]) -> tuple[list[str], Groups]:
    rows = [_row_name(row) for row in range(max(row for row, _ in places) + 1)]
    columns = [str(column + 1) for column in range(max(column for _, column in places) + 1)]
    wells = {(r, c): f"{rows[r]}/{columns[c]}" for r, c in places}
    paths, fields = [], defaultdict[str, list[v05.FieldOfView]](list)
    for well in map(wells.__getitem__, places):
        paths.append(f"{well}/{len(fields[well])}")
        fields[well].append(v05.FieldOfView(path=str(len(fields[well]))))
    plate = v05.PlateDef(
        rows=[v05.Row(name=name) for name in rows],
        columns=[v05.Column(name=name) for name in columns],
        wells=[
            v05.PlateWell(path=path, rowIndex=r, columnIndex=c) for (r, c), path in wells.items()
        ],
        field_count=max(map(len, fields.values())),
    )
    groups = {"": {"plate": plate.model_dump(exclude_none=True)}}
    for well, images in fields.items():
        groups[well] = {"well": v05.WellDef(images=images).model_dump(exclude_none=True)}
    return paths, groups


def arrange(headers: Sequence[Header]) -> tuple[list[str], Groups]:
    """Each image's path, and the groups above them. A whole plate keeps the layout that it had."""
    natives = [header.native.get("zarr", {}) for header in headers]
    paths, plate = [native.get("path") for native in natives], natives[0].get("plate")
    if plate and paths == plate["paths"]:
        return plate["paths"], plate["groups"]
    if len(headers) == 1:
        return [""], {}
    places = [header.well for header in headers if header.well]
    if len(places) == len(headers):
        return _new_plate(places)
    return [str(i) for i in range(len(headers))], {"": {"bioformats2raw.layout": 3}}
