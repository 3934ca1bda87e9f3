"""Units of length and time, which every format spells in its own way."""

from napari_prdenoise.io.metadata import Step

# For each symbol: its size in metres or seconds, its full name, and other spellings.
LENGTHS = {
    "Å": (1e-10, "angstrom", "\\u00c5", "\\u212b"),
    "pm": (1e-12, "picometer"),
    "nm": (1e-9, "nanometer"),
    "µm": (1e-6, "micrometer", "micron", "um", "\\u00b5m", "\N{GREEK SMALL LETTER MU}m"),
    "mm": (1e-3, "millimeter"),
    "cm": (1e-2, "centimeter"),
    "m": (1.0, "meter"),
    "in": (0.0254, "inch", "inches"),
}
TIMES = {
    "ns": (1e-9, "nanosecond"),
    "µs": (1e-6, "microsecond", "us", "usec", "\\u00b5s"),
    "ms": (1e-3, "millisecond", "msec"),
    "s": (1.0, "second", "sec"),
    "min": (60.0, "minute"),
    "h": (3600.0, "hour", "hr"),
    "d": (86400.0, "day"),
}
KNOWN: dict[str, tuple] = LENGTHS | TIMES


def symbol(spelling: str | None) -> str:
    """The symbol for a unit; "" for none or pixels; an unknown unit as it is."""
    spelling = str(spelling or "").strip()
    for known, (_, *names) in KNOWN.items():
        if spelling == known or {spelling.lower(), spelling.lower().removesuffix("s")} & {*names}:
            return known
    return "" if spelling.lower() in ("pixel", "pixels", "px", "dimensionless") else spelling


def full_name(unit: str) -> str:
    """The name that OME-Zarr uses for a symbol, such as "micrometer". Unknown ones stay."""
    return KNOWN[unit][1] if unit in KNOWN else unit


def convert(step: Step, unit: str) -> float:
    """The step's size in `unit`, or as it is where either unit is unknown."""
    if step.unit == unit or step.unit not in KNOWN or unit not in KNOWN:
        return step.size
    return step.size * KNOWN[step.unit][0] / KNOWN[unit][0]
