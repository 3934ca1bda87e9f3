"""Indexed images, whose palette is either a picture's colours or a stain's display table."""

import numpy as np

# A display table moves smoothly; neighbours in a picture's palette differ by far more.
LARGEST_MEAN_BEND = 1.5


def is_display_table(palette: np.ndarray, used: int = 256) -> bool:
    """For 8-bit colours of shape (entries, 3), of which the first `used` occur in the image."""
    if len(palette) < 256 or not palette[128:].any():
        return False
    # Saturation markers, as in the HiLo table, sit at the two ends.
    colours = palette[1 : min(max(used, 8), 255)].astype(int)
    return bool(np.abs(np.diff(colours, 2, axis=0)).mean() < LARGEST_MEAN_BEND)


def is_gray_with_marks(indices: np.ndarray, palette: np.ndarray) -> bool:
    """Whether the indices are gray levels, of which a few are set aside for coloured marks."""
    gray = (palette == np.arange(len(palette))[:, None]).all(1)
    return bool(len(palette) == 256 and gray.mean() > 0.75 and gray[indices].mean() > 0.9)


def colour_of(table: np.ndarray) -> str:
    """The brightest colour of a display table of shape (3, entries), such as "00FF00"."""
    return bytes(table[:, table.sum(0).argmax()].tolist()).hex().upper()


def table_of(colour: str) -> np.ndarray:
    """A display table of shape (3, 256), from black to a colour such as "00FF00"."""
    return np.outer(list(bytes.fromhex(colour)), np.linspace(0, 1, 256)).round().astype(np.uint8)


def apply_palette(indices: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """RGB, or one gray plane where that is all that the palette holds."""
    return palette[:, 0][indices] if (palette == palette[:, :1]).all() else palette[indices]
