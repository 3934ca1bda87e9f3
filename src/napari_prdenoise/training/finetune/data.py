"""What the user gives to tune on. Nothing here loads torch."""

from dataclasses import dataclass, field
from pathlib import Path

from napari_prdenoise.arrays import ImageArray, ImagePair
from napari_prdenoise.arrays.axes import UNKNOWN
from napari_prdenoise.arrays.wrapper import as_sliceable

# Without a reference, an even sample of this many images is used.
MOST_IMAGES = 8


def as_blank(blank: object, noisy: ImageArray) -> ImageArray:
    """An array whose axes are not given. They are those of the noisy image, if they can be."""
    shape = as_sliceable(blank).shape
    if noisy.is_rgb and len(shape) > 2 and shape[-1] in (3, 4):
        return ImageArray.of(blank, "YXS".rjust(len(shape), UNKNOWN))
    alike = len(shape) == len(noisy.shape) and not noisy.is_rgb
    if alike and "C" in noisy.axes:  # Frames of one channel can have as many axes as it.
        alike = shape[noisy.axes.index("C")] == noisy.shape[noisy.axes.index("C")]
    return ImageArray.of(blank, noisy.axes if alike else None)


@dataclass(frozen=True)
class TuningData:
    """Named `pairs`, or else named `noisy` images, with any `blank` that shows their noise alone.

    `files` are those that they came from.
    """

    pairs: dict[str, ImagePair] = field(default_factory=dict)
    noisy: dict[str, ImageArray] = field(default_factory=dict)
    blank: ImageArray | None = None
    files: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        if self.pairs and self.blank is not None:
            raise ValueError("Give a clean image or a blank, not both: a pair shows its own noise.")
        if self.blank is not None and any(x.is_rgb != self.blank.is_rgb for x in self.images):
            raise ValueError("The blank and the noisy images must both be RGB, or both be gray.")

    @property
    def images(self) -> list[ImageArray]:
        """The noisy images, with a reference or without."""
        return [*(pair.first for pair in self.pairs.values()), *self.noisy.values()]

    @property
    def record(self) -> dict[str, object]:
        """For a model's provenance. Models get passed on, so it leaves out the files' folders."""
        files = list(dict.fromkeys(path.name for path in self.files))
        return {"pairs": len(self.pairs), "images": len(self.images), "files": files}
