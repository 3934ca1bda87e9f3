"""Which models there are, and where their files lie. Listing them does not load torch."""

from pathlib import Path

WEIGHTS = Path(__file__).parent / "weights"
SUFFIX = ".safetensors"
BUNDLED = {"fusion": ("fusion-gray", "fusion-colour")}


def model_names() -> list[str]:
    return list(BUNDLED)


def model_files(name_or_path: str | Path) -> list[Path]:
    """The file of each variant behind a name, or the one file at a path."""
    if name_or_path in BUNDLED:
        return [WEIGHTS / f"{variant}{SUFFIX}" for variant in BUNDLED[str(name_or_path)]]
    if Path(str(name_or_path)).is_file():
        return [Path(name_or_path)]
    raise ValueError(
        f"There is no model or model file called '{name_or_path}'. "
        f"Use {', '.join(map(repr, model_names()))} or the path of a {SUFFIX} file."
    )
