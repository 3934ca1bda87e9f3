"""The one rule by which no output ever replaces or alters an input."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from napari_prdenoise.io.formats import companions, is_store
from napari_prdenoise.io.stamps import identity


def _identities(paths: Iterable[Path]) -> set[object]:
    found = set()
    for path in paths:
        with suppress(OSError):
            found.add(identity(path))
    return found


def _folders_above(paths: Iterable[Path]) -> set[Path]:
    """Those above each name, and above what it links to."""
    return {
        folder
        for path in paths
        for name in (path.absolute(), path.resolve())
        for folder in name.parents
    }


class Inputs:
    """The files and stores that a job reads."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths = [path for path in paths if _identities([path])]
        self._own = _identities(self._paths)

    @cached_property
    def _held(self) -> set[object]:
        """The inputs' companion files, and the stores that hold any of them."""
        linked: set[Path] = set()
        for path in self._paths:
            if path.resolve() not in linked:
                linked |= companions(path)
        return _identities(linked | _folders_above([*self._paths, *linked]))

    def refuse(self, output: Path) -> None:
        """Raise ValueError if writing `output` would replace or alter an input or a part of one."""
        own = _identities([output])
        if own & self._own:
            problem = "is an input"
        elif self._own & _identities(filter(is_store, output.resolve().parents)):
            problem = "lies within an input"
        elif own and (own & self._held or self._own & _identities(companions(output))):
            problem = "holds an input, or a part of one"
        else:
            return
        raise ValueError(f"{output} {problem}. Choose another output.")
