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


def apply_palette(indices: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """RGB, or one gray plane where that is all that the palette holds."""
    return palette[:, 0][indices] if (palette == palette[:, :1]).all() else palette[indices]
