"""Tells whether two names are one file, and whether a file has changed."""

import hashlib
import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

# Browsing a folder leaves these in it.
LITTER = (".DS_Store", "Thumbs.db")


def identity(path: Path) -> object:
    """The same for any name of a file, even where case is ignored. Some disks number no files."""
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


def stamp(path: Path) -> object:
    """Changes when a file is replaced or written to, or a folder is replaced. None once gone."""
    if not path.exists():
        return None
    status = path.stat()
    return status.st_ino, path.is_file() and (status.st_size, status.st_mtime_ns)


def refuse_changed(path: Path, before: object, now: object) -> None:
    """Raise OSError unless two stamps or signatures of a source are equal."""
    if now != before:
        raise OSError(f"{path.name} was moved or changed while it was being read. Run it again.")


def signature(path: Path, companions: Collection[Path] = ()) -> dict[str, Any]:
    """Enough about a file or a store, and the files read with it, to tell later if they changed."""
    inside = (name for name in path.rglob("*") if name.name not in LITTER)
    names = [*sorted(inside if path.is_dir() else [path]), *sorted(companions)]
    files = [name.stat() for name in names if name.is_file()]
    size, modified = sum(f.st_size for f in files), max((f.st_mtime_ns for f in files), default=0)
    found = {"name": path.name, "bytes": size, "modified": modified}
    if len(files) > 1:
        each = os.fsencode(str([(f.st_size, f.st_mtime_ns) for f in files]))
        found["files"] = hashlib.sha256(each).hexdigest()[:16]
    return found


def watch(path: Path, companions: Collection[Path] = ()) -> Callable[[], None]:
    """A function that raises OSError once a source is no longer what it is now."""

    def state() -> object:
        return [stamp(name) for name in (path, *companions)], signature(path)

    before = state()
    return lambda: refuse_changed(path, before, state())
