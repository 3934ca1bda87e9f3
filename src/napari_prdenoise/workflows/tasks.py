"""Which file becomes which."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from napari_prdenoise.io import formats
from napari_prdenoise.io.metadata import FileImage
from napari_prdenoise.io.movies import read_movie
from napari_prdenoise.workflows.sequences import Movie, find_movies, likely_movies

# Images in these formats cannot be read. In a folder each is a failure, and not a stray file.
OTHER_FORMATS = {
    *(".lof", ".oib", ".oif", ".oir", ".vsi", ".zvi", ".ics", ".sld", ".ndpi", ".scn", ".mrxs"),
    *(".emd", ".ser", ".npy", ".n5"),
    *(".dcm", ".nii", ".nrrd", ".fits", ".dng", ".cr2", ".cr3", ".nef", ".arw"),
    *(".gif", ".webp", ".jp2", ".j2k", ".jxl", ".heic", ".avif", ".exr", ".pgm", ".ppm"),
}


@dataclass(frozen=True)
class Task:
    """One file to denoise, and where its result goes. For a movie, `source` is its first file."""

    source: Path
    output: Path
    movie: Movie | None = field(default=None, hash=False)

    @property
    def files(self) -> tuple[Path, ...]:
        """The source, or all the files of the movie."""
        return self.movie.frames if self.movie else (self.source,)

    def open(self) -> list[FileImage]:
        """Every image that is to be denoised."""
        if self.movie:
            return read_movie(self.movie.frames, self.movie.letter)
        return formats.open_images(self.source)


def is_folder(path: Path) -> bool:
    """Whether a path is a folder of files, and not a zarr store, which is one image file."""
    return (
        path.is_dir()
        and path.suffix.lower() not in formats.ZARR.suffixes
        and not formats.is_store(path)
    )


def _real(path: Path) -> Path:
    """Unlike `Path.resolve`, this takes a link that leads in a circle."""
    return Path(os.path.realpath(path))


def walk(folder: Path, output: Path | None = None, above: Sequence[Path] = ()) -> Iterator[Path]:
    """The files below a folder, without hidden ones or those in `output`.

    Linked folders are followed. One that cannot be listed, or that leads back to a folder `above`
    it, is given like a file, for whoever opens it to report.
    """
    above, skipped = [*above, _real(folder)], output and _real(output)
    for path in sorted(path for path in folder.iterdir() if not path.name.startswith(".")):
        try:
            inside = is_folder(path)
            if inside and any(parent.is_relative_to(_real(path)) for parent in above):
                yield path
            elif _real(path) != skipped:
                yield from walk(path, output, above) if inside else [path]
        except OSError:
            yield path


def _is_stray(path: Path) -> bool:
    """Whether an entry is a file that is surely no image."""
    try:
        return (
            path.is_file()
            and not formats.is_image(path)
            and path.suffix.lower() not in OTHER_FORMATS
        )
    except OSError:
        return False


def _is_earlier_result(path: Path, sources: Collection[Path]) -> bool:
    """Whether a file is our result of one of the sources beside it."""
    try:
        name = formats.read_headers(path)[0].provenance["source"]["name"]
    except formats.DAMAGE:
        return False
    return name != path.name and path.with_name(name) in sources


def _needs_tiff(source: Path) -> bool:
    """Only 8-bit colour stays a picture: for the rest, rounding would cost what was gained."""
    try:
        if not formats.format_of(source).is_picture:
            return False
        [header] = formats.read_headers(source)
        return header.length("S") < 3 or header.dtype.itemsize > 1
    except formats.DAMAGE:
        return False  # The task will report it.


def _kind_for(source: Path) -> str | None:
    """The suffix of a result that cannot keep its source's."""
    kind = formats.BY_SUFFIX.get(source.suffix.lower())
    if kind and not kind.create:
        return "ome.tif"
    return "tif" if _needs_tiff(source) else None


def _output_name(source: Path, name: Path, kind: str | None) -> Path:
    if (
        os.access(source, os.X_OK)
        and formats.is_store(source)
        and source.suffix.lower() not in formats.ZARR.suffixes
    ):
        return name.with_name(f"{name.name}.{kind or 'ome.zarr'}")
    kind = kind or _kind_for(source)
    return name.with_name(f"{name.stem.removesuffix('.ome')}.{kind}") if kind else name


def _sources(inputs: Sequence[Path], output: Path | None) -> tuple[dict[Path, Path], list[Path]]:
    """Each image with its name below any output folder, and the files that are not images."""
    names: dict[Path, Path] = {}
    strays = []
    for entry in inputs:
        if not is_folder(entry):
            names[entry] = Path(entry.name or entry.resolve().name)
            continue
        # Several folders each keep a folder of their own, as their files often share names.
        root = Path(entry.resolve().name if len(inputs) > 1 else "")
        for path in walk(entry, output):
            if _is_stray(path):
                strays.append(path)
            else:
                names[path] = root / path.relative_to(entry)
    # Where results go beside their sources, those of an earlier run are no new inputs.
    beside = [
        path
        for path, name in names.items()
        if output and _real((output / name).parent) == _real(path.parent)
    ]
    for path in [path for path in beside if _is_earlier_result(path, names)]:
        del names[path]
    if not names:
        raise ValueError(f"There is no {formats.ANY_NAME} image in the input.")
    return names, strays


def _as_movies(sources: Collection[Path]) -> dict[Path, Movie | None]:
    """Each movie under its first file, and None for each file that is in no movie."""
    movies = {movie.frames[0]: movie for movie in find_movies(sources)}
    if not movies:
        raise ValueError(
            "No files in the input are numbered as the frames of a movie, such as cell_001.tif and "
            "cell_002.tif, or their metadata already joins them. Leave out the movie option."
        )
    later = {frame for movie in movies.values() for frame in movie.frames[1:]}
    return {source: movies.get(source) for source in sources if source not in later}


def _into_one_file(
    inputs: Sequence[Path], output: Path, kind: str | None, movie: bool
) -> tuple[list[Task], list[Path]]:
    if kind and not output.name.lower().endswith(kind):
        raise ValueError(
            f"{output.name} is not named as {kind}. Leave out the format, or rename it."
        )
    found: dict[Path, Movie | None] = dict.fromkeys(inputs)
    strays: list[Path] = []
    if movie:
        # An output among the frames may be one of them, so it is passed over only if it is ours.
        names, strays = _sources(inputs, None)
        ours = [p for p in names if _real(p) == _real(output) and _is_earlier_result(p, names)]
        found = _as_movies([path for path in names if path not in ours])
    (source, frames), *others = found.items()
    if others or is_folder(source):
        raise ValueError(
            f"Several images cannot go into {output.name}. Name a folder instead"
            + ("." if movie else ", or use the movie option if they are the frames of one movie.")
        )
    return [Task(source, output, frames)], strays


def list_tasks(
    inputs: Sequence[Path], output: Path, kind: str | None, movie: bool = False
) -> tuple[list[Task], list[Path]]:
    """The tasks, and the files in the folders that are not images.

    `output` is one file if it is named as one, and otherwise a folder that mirrors the inputs.
    With `movie`, each sequence of numbered files is one task.
    """
    if missing := [path for path in inputs if not os.path.lexists(path)]:
        raise ValueError(f"{missing[0]} does not exist.")
    suffix = output.suffix.lower()
    named = formats.BY_SUFFIX.get(suffix)
    if named and named.create and not is_folder(output):
        return _into_one_file(inputs, output, kind, movie)
    if output.is_file() or (not output.exists() and (named or suffix in OTHER_FORMATS)):
        raise ValueError(
            f"{output.name} is neither a folder nor named as a {formats.ANY_SUFFIX} file."
        )

    names, strays = _sources(inputs, output)
    movies = _as_movies(names) if movie else dict.fromkeys(names)
    outputs = {
        source: names[source].with_name(f"{frames.name}.{kind or 'ome.tif'}")
        if frames
        else _output_name(source, names[source], kind)
        for source, frames in movies.items()
    }
    uses = Counter(str(name).lower() for name in outputs.values())
    for source, name in outputs.items():
        # a.png and a.tif would both become a.tif, so the first becomes a.png.tif.
        if uses[str(name).lower()] > 1 and name != names[source]:
            own = kind or ("ome.tif" if name.name.endswith(".ome.tif") else "tif")
            outputs[source] = name.with_name(f"{source.name}.{own}")
    ((clash, count),) = Counter(outputs.values()).most_common(1)
    if count > 1:
        raise ValueError(f"Several inputs would be written to {clash}. Denoise them separately.")
    return [Task(source, output / name, movies[source]) for source, name in outputs.items()], strays


def movie_hint(tasks: Sequence[Task]) -> str:
    """A sentence for the user if some of the tasks look like the frames of a movie, or else ""."""
    movies = likely_movies(task.source for task in tasks if not task.movie)
    if not movies:
        return ""
    first, *_, last = frames = movies[0].frames
    more = f", and so do {len(movies) - 1} more sets of files" if len(movies) > 1 else ""
    return f"The {len(frames)} files from {first} to {last.name} look like one movie{more}."
