"""Writes that appear whole under their final name, or not at all."""

import hashlib
import os
import platform
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil


def refuse_existing(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise ValueError(f"{path} already exists. Choose another name, or ask to overwrite it.")


def _draft_folder(path: Path) -> Path:
    """A new hidden folder beside `path`. Those that killed processes left for it are removed."""
    mark = hashlib.sha256(os.fsencode(f"{platform.node()} {path.name}")).hexdigest()[:12]
    for old in path.parent.glob(f".prdenoise-{mark}-*.partial"):
        if not psutil.pid_exists(int(old.name.split("-")[2])):
            shutil.rmtree(old, ignore_errors=True)
    folder = path.parent / f".prdenoise-{mark}-{os.getpid()}-{uuid.uuid4().hex[:6]}.partial"
    folder.mkdir(parents=True)
    return folder


@contextmanager
def atomic_path(path: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a path for a file or folder, which is renamed to `path` if the block succeeds."""
    refuse_existing(path, overwrite)
    folder = _draft_folder(path)
    draft = folder / path.name
    try:
        yield draft
        refuse_existing(path, overwrite)
        if draft.is_file():
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
        elif path.exists():
            path.rename(folder / f"{path.name}.old")
        draft.replace(path)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
