"""What to tune on, from files: pairs by name, or noisy images with or without a blank."""

from collections.abc import Iterator
from itertools import chain, count
from pathlib import Path

from napari_prdenoise.arrays import ImageArray, ImagePair
from napari_prdenoise.io.formats import ANY_NAME, is_image, open_images
from napari_prdenoise.io.metadata import with_axes
from napari_prdenoise.training.finetune.data import MOST_IMAGES, TuningData
from napari_prdenoise.training.finetune.patches import evenly_spaced
from napari_prdenoise.workflows.tasks import is_folder, walk


def _by_name(folder: Path) -> dict[str, Path]:
    """Names leave out the suffix, since a reference is often saved in another format."""
    found: dict[str, Path] = {}
    for path in filter(is_image, walk(folder)):
        name = path.relative_to(folder).with_suffix("").as_posix().removesuffix(".ome")
        if found.setdefault(name, path) != path:
            raise ValueError(f"{found[name]} and {path} share a name. Keep one of them.")
    if not found:
        raise ValueError(f"There is no {ANY_NAME} image in {folder}.")
    return found


def paired_paths(noisy: Path, clean: Path) -> list[tuple[Path, Path]]:
    """Each noisy file with its reference. Raises ValueError if one has none."""
    if is_folder(noisy) != is_folder(clean):
        raise ValueError("Give two files or two folders, and check that both exist.")
    if not is_folder(noisy):
        return [(noisy, clean)]
    first, second = _by_name(noisy), _by_name(clean)
    if alone := [str((first | second)[name]) for name in sorted(first.keys() ^ second.keys())]:
        raise ValueError(
            f"The other folder has no image named like {', '.join(alone)}. Add or remove it."
        )
    return [(first[name], second[name]) for name in first]


def _noisy_paths(noisy: Path) -> list[Path]:
    return list(_by_name(noisy).values()) if is_folder(noisy) else [noisy]


def tuning_files(noisy: Path, clean: Path | None, blank: Path | None) -> list[Path]:
    """Every file that tuning reads."""
    if blank and is_folder(blank):
        raise ValueError("Give the blank as one file, which may hold a stack.")
    paths = chain(*paired_paths(noisy, clean)) if clean else _noisy_paths(noisy)
    return [*paths, *filter(None, [blank])]


def _names(path: Path, noisy: Path) -> Iterator[str]:
    """For each series of a file."""
    name = str(path.relative_to(noisy)) if is_folder(noisy) else noisy.name
    return (f"{name} [{i}]" if i else name for i in count())


def _pairs(noisy: Path, clean: Path, axes: str | None) -> dict[str, ImagePair]:
    pairs = {}
    for paths in paired_paths(noisy, clean):
        firsts, seconds = (open_images(path) for path in paths)
        if len(firsts) != len(seconds):
            name = next(_names(paths[0], noisy))
            raise ValueError(f"{name} and its reference hold different numbers of series.")
        for name, *series in zip(_names(paths[0], noisy), firsts, seconds, strict=False):
            a, b = (with_axes(image, axes) for image in series)
            try:
                pairs[name] = ImagePair.of(a.data, b.data, a.header.axes)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from error
    return pairs


def _series(path: Path, axes: str | None) -> list[ImageArray]:
    return [with_axes(image, axes).wrapped() for image in open_images(path)]


def open_data(noisy: Path, clean: Path | None, blank: Path | None, axes: str | None) -> TuningData:
    """Every series in the files. A blank keeps its own axes."""
    files = tuple(tuning_files(noisy, clean, blank))
    dark = _series(blank, None)[0] if blank else None
    if clean:
        return TuningData(_pairs(noisy, clean, axes), blank=dark, files=files)
    images: dict[str, ImageArray] = {}
    paths = evenly_spaced(_noisy_paths(noisy), MOST_IMAGES)
    for path in paths:
        images |= zip(_names(path, noisy), _series(path, axes), strict=False)
    return TuningData(noisy=images, blank=dark, files=(*paths, *filter(None, [blank])))
