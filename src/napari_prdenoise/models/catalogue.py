"""Which models there are, and where their files lie. Nothing here loads torch."""

import itertools
import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

import platformdirs
import safetensors

from napari_prdenoise.io.atomic import atomic_path

WEIGHTS = Path(__file__).parents[1] / "weights"
SUFFIX = ".safetensors"
HEADER_KEY = "napari-prdenoise"
FAST = "fusion-fast"
# Each model's files. The fast one has the default's weights, and leaves out some of its layers.
BUNDLED = {
    "fusion": ("fusion-gray", "fusion-colour"),
    FAST: ("fusion-gray", "fusion-colour"),
    "feature-space": tuple(
        f"feature-space-{kind}-{level}" for kind in ("gray", "colour") for level in ("low", "high")
    ),
    "fusion-paper": ("fusion-paper-gray", "fusion-paper-colour"),
}
# The architectures that can use neighbouring planes, for those who must know without loading one.
FOR_STACKS = {"fusion-non-blind", "fusion-stack"}
LONGEST_NAME = 60
DAMAGE = (safetensors.SafetensorError, KeyError, TypeError, ValueError, RuntimeError)


def user_folder() -> Path:
    """Where the user's models are kept: PRDENOISE_MODELS, or else the system's usual place."""
    default = platformdirs.user_data_path("napari-prdenoise", appauthor=False) / "models"
    return Path(os.environ.get("PRDENOISE_MODELS") or default)


def saved_models() -> dict[str, Path]:
    """The user's model files by name, without any that a bundled model's name hides."""
    paths = sorted(user_folder().glob(f"*{SUFFIX}"))
    return {path.stem: path for path in paths if path.stem not in BUNDLED}


def model_names() -> list[str]:
    """Every name that `load_model` takes, the bundled ones first."""
    return [*BUNDLED, *saved_models()]


def model_files(name_or_path: str | Path) -> list[Path]:
    """The file of each variant behind a name, or the one file at a path."""
    if name_or_path in BUNDLED:
        return [WEIGHTS / f"{file}{SUFFIX}" for file in BUNDLED[str(name_or_path)]]
    if isinstance(name_or_path, str) and (saved := saved_models().get(name_or_path)):
        return [saved]
    if Path(str(name_or_path)).is_file():
        return [Path(name_or_path)]
    raise ValueError(
        f"There is no model or model file called '{name_or_path}'. "
        f"Use {', '.join(map(repr, model_names()))} or the path of a {SUFFIX} file."
    )


def read_header(path: Path) -> dict[str, Any]:
    """A model file's description of itself. The weights are not read."""
    with safetensors.safe_open(path, "numpy") as file:
        return json.loads(file.metadata()[HEADER_KEY])


def architectures(name: str) -> set[str]:
    """What kinds of network a model holds. A damaged file has none, and fails when it is loaded."""
    try:
        headers = map(read_header, model_files(name))
        return {variant["architecture"] for header in headers for variant in header["variants"]}
    except (*DAMAGE, OSError):
        return set()


def free_path(name: str, replacing: str = "", folder: Path | None = None) -> Path:
    """Where to save a model: under `name`, made safe for any file system and numbered if taken.

    The folder is by default that of the user's models.
    """
    name = re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", name)[:LONGEST_NAME].strip(". ") or "model"
    name = re.sub(r"(?i)^(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)", r"\1_", name)  # Windows' devices.
    folder = folder or user_folder()
    others = [*BUNDLED, *(path.stem for path in folder.glob(f"*{SUFFIX}"))]
    taken = {other.lower() for other in others if other != replacing}
    names = (name if n == 1 else f"{name} ({n})" for n in itertools.count(1))
    return folder / (next(n for n in names if n.lower() not in taken) + SUFFIX)


def copy_model(source: Path, target: Path, *, overwrite: bool = False) -> None:
    """Copy a model file atomically."""
    with atomic_path(target, overwrite=overwrite) as draft:
        shutil.copyfile(source, draft)


def rename_model(name: str, new_name: str) -> str:
    """Rename a saved model, never over another, and return the name that it got."""
    return saved_models()[name].rename(free_path(new_name, name)).stem
