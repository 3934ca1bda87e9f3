"""Which file becomes which."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_prdenoise.io import formats

# Images in these formats cannot be read. In a folder each is a failure, and not a stray file.
OTHER_FORMATS = {
    *(".czi", ".nd2", ".lif", ".lof", ".lsm", ".oib", ".oif", ".oir", ".vsi", ".zvi", ".ims"),
    *(".dv", ".r3d", ".stk", ".ics", ".sld", ".svs", ".ndpi", ".scn", ".mrxs", ".qptiff"),
    *(".mrc", ".mrcs", ".dm3", ".dm4", ".emd", ".ser", ".h5", ".hdf5", ".npy", ".n5"),
    *(".dcm", ".nii", ".nrrd", ".fits", ".dng", ".cr2", ".cr3", ".nef", ".arw"),
    *(".bmp", ".gif", ".webp", ".jp2", ".j2k", ".jxl", ".heic", ".avif", ".exr", ".pgm", ".ppm"),
}


@dataclass(frozen=True)
class Task:
    """One file to denoise, and where its result goes."""

    source: Path
    output: Path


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
        with formats.open_images(path) as images:
            name = images[0].header.provenance["source"]["name"]
    except formats.DAMAGE:
        return False
    return name != path.name and path.with_name(name) in sources


def _needs_tiff(source: Path) -> bool:
    """Only 8-bit colour stays a picture: for the rest, rounding would cost what was gained."""
    try:
        if not formats.format_of(source).is_picture:
            return False
        with formats.open_images(source) as [(_, header)]:
            return header.length("S") < 3 or header.dtype.itemsize > 1
    except formats.DAMAGE:
        return False  # The task will report it.


def _output_name(source: Path, name: Path, kind: str | None) -> Path:
    if (
        os.access(source, os.X_OK)
        and formats.is_store(source)
        and source.suffix.lower() not in formats.ZARR.suffixes
    ):
        return name.with_name(f"{name.name}.{kind or 'ome.zarr'}")
    if kind is None and _needs_tiff(source):
        kind = "tif"
    if kind is None:
        return name
    return name.with_name(f"{name.stem.removesuffix('.ome')}.{kind}")


def list_tasks(
    inputs: Sequence[Path], output: Path, kind: str | None
) -> tuple[list[Task], list[Path]]:
    """The tasks, and the files in the folders that are not images.

    `output` is one file if it is named as one, and otherwise a folder that mirrors the inputs.
    """
    if missing := [path for path in inputs if not os.path.lexists(path)]:
        raise ValueError(f"{missing[0]} does not exist.")
    if output.suffix.lower() in formats.BY_SUFFIX and not is_folder(output):
        if len(inputs) > 1 or is_folder(inputs[0]):
            raise ValueError(f"Several images cannot go into {output.name}. Name a folder instead.")
        if kind and not output.name.lower().endswith(kind):
            raise ValueError(
                f"{output.name} is not named as {kind}. Leave out the format, or rename it."
            )
        return [Task(inputs[0], output)], []
    if output.is_file() or (not output.exists() and output.suffix.lower() in OTHER_FORMATS):
        raise ValueError(
            f"{output.name} is neither a folder nor named as a {formats.ANY_SUFFIX} file."
        )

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
        path for path, name in names.items() if _real((output / name).parent) == _real(path.parent)
    ]
    for path in [path for path in beside if _is_earlier_result(path, names)]:
        del names[path]
    if not names:
        raise ValueError(f"There is no {formats.ANY_NAME} image in the input.")

    outputs = {source: _output_name(source, name, kind) for source, name in names.items()}
    uses = Counter(str(name).lower() for name in outputs.values())
    for source, name in outputs.items():
        # a.png and a.tif would both become a.tif, so the first becomes a.png.tif.
        if uses[str(name).lower()] > 1 and name != names[source]:
            outputs[source] = name.with_name(f"{source.name}.{kind or 'tif'}")
    ((clash, count),) = Counter(outputs.values()).most_common(1)
    if count > 1:
        raise ValueError(f"Several inputs would be written to {clash}. Denoise them separately.")
    return [Task(source, output / name) for source, name in outputs.items()], strays
