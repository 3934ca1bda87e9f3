"""Tells from their names which files are the frames of one movie."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from napari_prdenoise.io import formats

# What a number counts, by the word before it.
LETTERS = dict.fromkeys(("t", "tp", "time", "timepoint", "frame"), "T")
LETTERS |= dict.fromkeys(("z", "slice"), "Z") | dict.fromkeys(("c", "ch", "channel", "w"), "C")
LETTERS |= dict.fromkeys(("s", "p", "pos", "position", "xy", "site", "well", "tile"), "P")
# Fewer numbered files than this are hardly a movie.
FEWEST_FRAMES = 5


class Movie(NamedTuple):
    """Files in the order of their numbers, which count along the axis `letter`."""

    frames: tuple[Path, ...]
    name: str
    letter: str
    missing: int

    @property
    def note(self) -> str:
        """Tells the user what was joined."""
        note = f"{len(self.frames)} files were joined along {self.letter}."
        if self.missing:
            note += f" Their numbering skips {self.missing}, and no frame is made up for that."
        return note


def _pieces(path: Path) -> list[str]:
    """Words and numbers by turns. The suffix, as in .nd2, is part of the last word."""
    *pieces, last = re.split("([0-9]+)", path.stem)
    return [*pieces, last + path.suffix.lower()]


def _letter(word: str) -> str:
    return LETTERS.get(re.split("[^a-z]", word.lower().rstrip("_- "))[-1], "")


def _movie_name(frame: Path, at: int) -> str:
    """A frame's name without its number, any word that labels that, or its suffix."""
    pieces = _pieces(frame)
    start, end = "".join(pieces[:at]), "".join(pieces[at + 1 :])
    if _letter(pieces[at - 1]):
        start = re.sub("[A-Za-z]+[-_ ]*$", "", start)
    end = end.removesuffix(frame.suffix.lower()).removesuffix(".ome")
    return (start.rstrip("_-. ") + end).strip("_-. ") or frame.absolute().parent.name


def _movie(paths: Sequence[Path], at: int, letter: str) -> Movie:
    """`at` tells which piece of the names is the frame's number."""
    numbered = sorted((int(_pieces(path)[at]), path) for path in paths)
    numbers, frames = zip(*numbered, strict=True)
    gaps = [b - a for a, b in itertools.pairwise(numbers)]
    if not all(gaps):
        first, second = frames[gaps.index(0) :][:2]
        raise ValueError(f"{first} and {second.name} have the same number. Rename one of them.")
    regular = not any(gap % min(gaps) for gap in gaps)  # Otherwise the numbers are a clock's.
    missing = sum(gaps) // min(gaps) - len(gaps) if regular else 0
    return Movie(frames, _movie_name(frames[0], at), letter, missing)


def _movies(paths: Sequence[Path]) -> Iterator[Movie]:
    """The movies among files whose names differ only in their numbers."""
    pieces = [_pieces(path) for path in paths]
    counts = {at: len({int(own[at]) for own in pieces}) for at in range(1, len(pieces[0]), 2)}
    letters = {at: _letter(pieces[0][at - 1]) for at, count in counts.items() if count > 1}
    usable = [at for at, letter in letters.items() if letter not in ("C", "P")]
    unique = [at for at in usable if counts[at] == len(paths)]
    known = [at for letter in "TZ" for at in usable if letters[at] == letter]
    if not usable:
        return
    if not (known or unique or len(usable) == 1):
        raise ValueError(
            f"Several numbers change in names such as {paths[0]}, so it is unclear which counts "
            "the frames. Put a t before that one, or put each movie in a folder of its own."
        )
    at, groups = (known or unique or usable)[0], defaultdict(list)
    for path, own in zip(paths, pieces, strict=True):
        # Each channel or position is a movie. A number that changes with every file is a clock.
        groups[tuple(own[i] for i in letters if i != at and i not in unique)].append(path)
    yield from (_movie(own, at, letters[at] or "T") for own in groups.values() if len(own) > 1)


def _alike(paths: Iterable[Path]) -> Iterator[list[Path]]:
    """Images in one folder whose names differ only in their numbers."""
    groups = defaultdict(list)
    for path in paths:
        if path.suffix.lower() in formats.BY_SUFFIX:
            groups[path.parent, *_pieces(path)[::2]].append(path)
    return (group for group in groups.values() if len(group) > 1)


def _is_linked(movie: Movie) -> bool:
    """Whether the files' own metadata already joins them, as an OME-TIFF's can."""
    return bool(formats.companions(movie.frames[0]))


def find_movies(paths: Iterable[Path]) -> list[Movie]:
    """The movies that numbered files form. Raises ValueError if their order is unclear."""
    return [movie for group in _alike(paths) for movie in _movies(group) if not _is_linked(movie)]


def _has_one_frame_each(movie: Movie) -> bool:
    first, last = (
        [(header.axes, header.shape) for header in formats.read_headers(path)]
        for path in (movie.frames[0], movie.frames[-1])
    )
    return first == last and all(movie.letter not in axes for axes, _ in first)


def likely_movies(paths: Iterable[Path]) -> list[Movie]:
    """Those that are worth asking the user about. Only two files of each are opened."""
    likely: list[Movie] = []
    for group in _alike(paths):
        with suppress(*formats.DAMAGE):
            long = (movie for movie in _movies(group) if len(movie.frames) >= FEWEST_FRAMES)
            likely += [m for m in long if not _is_linked(m) and _has_one_frame_each(m)]
    return likely
