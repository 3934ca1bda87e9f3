"""Writes that appear whole under their final name, or not at all."""

import hashlib
import os
import platform
import shutil
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import psutil

T = TypeVar("T")
OLD = "replaced"


def refuse_existing(path: Path, overwrite: bool) -> None:
    """Raise ValueError if writing to `path` would replace something unasked."""
    if path.exists() and not overwrite:
        raise ValueError(
            f"{path} already exists. Choose another name, "
            "or pass --overwrite (in Python, overwrite=True)."
        )


def retried(action: Callable[..., T], *arguments: Any) -> T:
    """Windows refuses to replace a file for as long as a virus scanner or an indexer reads it."""
    for delay in (0.01, 0.05, 0.25, 1) if sys.platform == "win32" else ():
        with suppress(PermissionError):
            return action(*arguments)
        time.sleep(delay)
    return action(*arguments)


def _discard(folder: Path, path: Path) -> None:
    """Remove a draft's folder. What was moved aside for the draft and not replaced goes back."""
    if (folder / OLD).exists() and not path.exists():
        retried((folder / OLD).rename, path)
    shutil.rmtree(folder, ignore_errors=True)


def _draft_folder(path: Path) -> Path:
    """Names a hidden folder beside `path`. Those that killed processes left for it are removed."""
    mark = hashlib.sha256(os.fsencode(f"{platform.node()} {path.name}")).hexdigest()[:12]
    for old in path.parent.glob(f".prdenoise-{mark}-*.partial"):
        if not psutil.pid_exists(int(old.name.split("-")[2])):
            _discard(old, path)
    return path.parent / f".prdenoise-{mark}-{os.getpid()}-{uuid.uuid4().hex[:6]}.partial"


@contextmanager
def atomic_path(path: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a path for a file or folder, which is renamed to `path` if the block succeeds."""
    folder = _draft_folder(path)
    refuse_existing(path, overwrite)
    folder.mkdir(parents=True)
    draft = folder / path.name
    try:
        yield draft
        refuse_existing(path, overwrite)
        if draft.is_file():
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
        elif path.exists():
            retried(path.rename, folder / OLD)  # A folder cannot be renamed over another.
        retried(draft.replace, path)
    finally:
        _discard(folder, path)
