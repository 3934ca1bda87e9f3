"""Whenever a write is cut short, the name holds what it held before, or the whole new file."""

import multiprocessing
import os
from pathlib import Path

import numpy as np
import pytest

import napari_prdenoise as prd
from napari_prdenoise.io.atomic import atomic_path
from napari_prdenoise.io.formats import create_images
from napari_prdenoise.io.metadata import Header
from napari_prdenoise.io.snapshot import write_snapshot
from napari_prdenoise.io.tables import write_csv

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]


def image(path, value):
    with create_images(path, [Header((8, 8), np.dtype("u1"), "YX")], True) as [write]:
        write((slice(0, 8),) * 2, np.full((8, 8), value, "u1"))


WRITERS = {
    "a.tif": image,
    "a.ome.zarr": image,
    "a.png": image,
    "a.csv": lambda path, value: write_csv(path, [[value]], True),
    "b.png": lambda path, value: write_snapshot(path, [("", np.eye(9) * value)], (0, 2), True),
    "a.safetensors": lambda path, value: prd.load_model(
        Path(__file__).parents[1] / f"version-{value}.safetensors"
    ).save(path, overwrite=True),
}


def contents(path):
    return [p.read_bytes() for p in sorted([path, *path.rglob("*")]) if p.is_file()]


@pytest.mark.parametrize("name", WRITERS)
def test_a_kill_at_the_last_moment_loses_nothing(tmp_path, name):
    path, write, rename = tmp_path / name, WRITERS[name], Path.replace
    write(path, 1)
    before = contents(path)

    def die_while_writing():
        Path.replace = lambda a, b: os._exit(9) if b == path else rename(a, b)
        write(path, 2)

    process = multiprocessing.get_context("fork").Process(target=die_while_writing)
    process.start()
    process.join(60)
    assert process.exitcode == 9
    # A store is moved aside just before it is replaced, and the next write puts it back.
    with pytest.raises(ValueError, match="already exists"), atomic_path(path):
        pass
    assert contents(path) == before
    assert list(tmp_path.iterdir()) == [path]


def test_a_store_survives_a_failure_to_replace_it(tmp_path, monkeypatch):
    path, rename = tmp_path / "a.zarr", Path.replace
    image(path, 1)
    before = contents(path)

    def refuse(source, target):
        if target == path:
            raise OSError("in use")
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(OSError, match="in use"):
        image(path, 2)
    assert contents(path) == before
