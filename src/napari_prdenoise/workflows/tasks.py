"""Which file becomes which."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import PIL.Image

from napari_prdenoise.io import formats

MICROSCOPE_FORMATS = {".czi", ".ims", ".lif", ".mrc", ".nd2", ".npy"}


@dataclass(frozen=True)
class Task:
    """One file to denoise, and where its result goes."""

    source: Path
    output: Path


def signature(path: Path) -> dict[str, Any]:
    """Enough about a file or a store to tell later whether it has changed."""
    files = [p.stat() for p in (path.rglob("*") if path.is_dir() else [path]) if p.is_file()]
    size, modified = sum(f.st_size for f in files), max((f.st_mtime_ns for f in files), default=0)
    return {"name": path.name, "bytes": size, "modified": modified}


def is_folder(path: Path) -> bool:
    """Whether a path is a folder of files, and not a zarr store, which is one image file."""
    return (
        path.is_dir()
        and path.suffix.lower() not in formats.ZARR.suffixes
        and not formats.is_store(path)
    )


def walk(folder: Path, output: Path | None = None) -> Iterator[Path]:
    """The files below a folder, without hidden ones or those in `output`."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or (output and path.resolve() == output.resolve()):
            continue
        if is_folder(path):
            if not path.is_symlink():
                yield from walk(path, output)
        else:
            yield path


def _names_another_format(path: Path) -> bool:
    kind = path.suffix.lower()
    return bool(kind) and (kind in MICROSCOPE_FORMATS or kind in PIL.Image.registered_extensions())


def _needs_tiff(source: Path) -> bool:
    """Only 8-bit colour stays a picture: for the rest, rounding would cost what was gained."""
    try:
        if not formats.format_of(source).is_picture:
            return False
        with formats.open_images(source) as [(_, header)]:
            return header.length("S") < 3 or header.dtype.itemsize > 1
    except ValueError:
        return False  # The task will report it.


def _output_name(source: Path, name: Path, kind: str | None) -> Path:
    if formats.is_store(source) and source.suffix.lower() not in formats.ZARR.suffixes:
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
    if missing := [path for path in inputs if not path.exists()]:
        raise ValueError(f"{missing[0]} does not exist.")
    if output.suffix.lower() in formats.BY_SUFFIX and not is_folder(output):
        if len(inputs) > 1 or is_folder(inputs[0]):
            raise ValueError(f"Several images cannot go into {output.name}. Name a folder instead.")
        if kind and not output.name.lower().endswith(kind):
            raise ValueError(
                f"{output.name} is not named as {kind}. Leave out the format, or rename it."
            )
        return [Task(inputs[0], output)], []
    if output.is_file() or (not output.exists() and _names_another_format(output)):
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
            if formats.is_image(path):
                names[path] = root / path.relative_to(entry)
            else:
                strays.append(path)
    if not names:
        raise ValueError(f"There is no {formats.ANY_NAME} image in the input.")

    outputs = {source: _output_name(source, name, kind) for source, name in names.items()}
    uses = Counter(str(name).lower() for name in outputs.values())
    for source, name in outputs.items():
        # a.png and a.tif would both become a.tif, so the first becomes a.png.tif.
        if uses[str(name).lower()] > 1 and name != names[source]:
            outputs[source] = name.with_name(f"{source.name}.{kind or 'tif'}")
    ((clash, count),) = Counter(str(name).lower() for name in outputs.values()).most_common(1)
    if count > 1:
        raise ValueError(f"Several inputs would be written to {clash}. Denoise them separately.")
    return [Task(source, output / name) for source, name in outputs.items()], strays
