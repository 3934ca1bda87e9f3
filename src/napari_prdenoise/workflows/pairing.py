"""Training pairs from two files, or from two folders paired by name."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from napari_prdenoise.arrays import ImagePair
from napari_prdenoise.io.formats import ANY_NAME, is_image, open_images
from napari_prdenoise.io.metadata import with_axes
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


@contextmanager
def open_pairs(noisy: Path, clean: Path, axes: str | None) -> Iterator[dict[str, ImagePair]]:
    """A named pair for every series in the files, which stay open within the block."""
    pairs = {}
    with ExitStack() as stack:
        for paths in paired_paths(noisy, clean):
            name = str(paths[0].relative_to(noisy)) if is_folder(noisy) else noisy.name
            firsts, seconds = (stack.enter_context(open_images(path)) for path in paths)
            if len(firsts) != len(seconds):
                raise ValueError(f"{name} and its reference hold different numbers of series.")
            for i, series in enumerate(zip(firsts, seconds, strict=True)):
                a, b = (with_axes(image, axes) for image in series)
                try:
                    pairs[f"{name} [{i}]" if i else name] = ImagePair.of(
                        a.data, b.data, a.header.axes
                    )
                except ValueError as error:
                    raise ValueError(f"{name}: {error}") from error
        yield pairs
