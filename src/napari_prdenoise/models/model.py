"""Models and their files. docs/models.md describes the format."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from napari_prdenoise.io.atomic import atomic_path
from napari_prdenoise.models.catalogue import (
    BUNDLED,
    DAMAGE,
    FAST,
    HEADER_KEY,
    model_files,
    read_header,
)
from napari_prdenoise.models.integrity import check_weights, checksum
from napari_prdenoise.models.networks.architectures import build, read_sizes
from napari_prdenoise.models.networks.base import Network
from napari_prdenoise.models.spec import Spec

FORMAT_VERSION = 5
LARGEST_FILE = 200_000_000
TUNING = "fine-tuning"
PATTERN, BASE = "fixed_pattern", "base."


@dataclass(frozen=True)
class KnownNoise:
    """The noise that a variant was tuned on, by which images like those are recognised.

    Attributes
    ----------
    waves, block
        The frequencies (y, x) of any interference, in cycles a pixel, and the height and width of
        any blocks that have offsets of their own. Both are filtered out before the network runs.
    spectra
        The `signature` of the rest of the noise, in each of some patches.
    sigmas, shares
        The least and the greatest RMS of that noise, in the images' units and over their ranges.
    retrained, for_stacks
        Whether the weights differ from the base's, and whether they also serve with neighbours.
    """

    waves: list[list[float]]
    block: list[int]
    spectra: list[list[float]]
    sigmas: list[float]
    shares: list[float]
    retrained: bool
    for_stacks: bool


@dataclass(frozen=True, eq=False)
class Variant:
    """One trained network, and how it was made.

    A network with `sigmas` knows only Gaussian noise in that range, on a scale of 255. `pattern`
    (channel, Y, X) is a sensor's fixed pattern, which is taken off images of just that size.
    A tuned variant holds the `noise` that it knows, and the `base` that takes over from it on other
    noise.
    """

    network: Network
    provenance: dict[str, Any]
    sigmas: tuple[float, float] | None = None
    pattern: torch.Tensor | None = None
    noise: KnownNoise | None = None
    base: "Variant | None" = None

    @property
    def entry(self) -> dict[str, Any]:
        """All that a file's header says of it."""
        return {
            "architecture": self.network.architecture,
            "sizes": asdict(self.network.sizes),
            "sigmas": self.sigmas,
            "provenance": self.provenance,
            "noise": self.noise and asdict(self.noise),
            "base": self.base and self.base.entry,
        }

    @property
    def tensors(self) -> dict[str, torch.Tensor]:
        """All that a file holds of it, by name."""
        pattern = {} if self.pattern is None else {PATTERN: self.pattern}
        base = {BASE + key: x for key, x in self.base.tensors.items()} if self.base else {}
        return self.network.state_dict() | pattern | base

    @property
    def channels(self) -> int:
        """1 for gray planes, and 3 for RGB."""
        return self.spec.channels

    @cached_property
    def spec(self) -> Spec:
        """What the network needs and gives."""
        return self.network.spec

    @property
    def label(self) -> str:
        """Tells the variant from the others of its model, such as "gray (sigma 15-25)"."""
        only_stacks = self.network.architecture == "fusion-stack"
        kind = "colour" if self.channels == 3 else "stack" if only_stacks else "gray"
        return f"{kind} (sigma {self.sigmas[0]:g}-{self.sigmas[1]:g})" if self.sigmas else kind

    @property
    def tuned(self) -> bool:
        """Whether it was last trained on a user's images."""
        return self.provenance.get("recipe") == TUNING

    @cached_property
    def fingerprint(self) -> str:
        """Tells these weights from any others that bear the same name."""
        digest = hashlib.sha256()
        pattern = [] if self.pattern is None else [self.pattern]
        for tensor in (*self.network.parameters(), *pattern):
            digest.update(tensor.detach().cpu().numpy().tobytes())
        if self.noise:
            digest.update(json.dumps([self.noise.waves, self.noise.block]).encode())
        return digest.hexdigest()[:12]


@dataclass(frozen=True, eq=False)
class Model:
    """The variants behind one name, such as a gray and a colour network.

    `report` says how fine-tuning went, on a model that `finetune` returned.
    """

    name: str
    variants: tuple[Variant, ...]
    report: str = ""

    def variant(self, channels: int) -> Variant | None:
        """The first variant for gray planes (1) or for RGB ones (3)."""
        return next((v for v in self.variants if v.channels == channels), None)

    @property
    def fingerprints(self) -> set[str]:
        """Those of its variants, and of the bases that may take over from them."""
        found, variants = set(), list(self.variants)
        while variants:
            found.add((variant := variants.pop()).fingerprint)
            variants += [variant.base] if variant.base else []
        return found

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write every variant to one `.safetensors` file."""
        header = {
            "format_version": FORMAT_VERSION,
            "variants": [variant.entry for variant in self.variants],
        }
        tensors = {
            f"{index}.{key}": _compact(tensor.cpu().contiguous().clone())
            for index, variant in enumerate(self.variants)
            for key, tensor in variant.tensors.items()
        }
        header["crc32"] = checksum(safetensors.torch.save(tensors))
        with atomic_path(Path(path), overwrite=overwrite) as draft:
            draft.write_bytes(safetensors.torch.save(tensors, {HEADER_KEY: json.dumps(header)}))

    def export(
        self, path: str | Path, sample: Any, *, axes: str | None = None, overwrite: bool = False
    ) -> None:
        """Write the model for other programs, which then denoise single planes with it.

        This needs the extra `export`. The graph takes and gives raw float32 pixels of shape
        (1, channel, Y, X), with as many channels as the sample and of any height and width.

        Parameters
        ----------
        path
            A `.onnx` file, or a `.zip` for a bioimage.io package. A package holds a part of the
            sample as its test image.
        sample, axes
            A noisy image, as for `denoise`. The noise model is fixed from its middle plane, so
            the graph suits only images that were taken in the same way.
        overwrite
            Whether an existing file may be replaced.

        Raises
        ------
        ValueError
            If the sample is unusable, or a tuned model takes block offsets or a fixed pattern off.
        """
        from napari_prdenoise.api.exporting import export

        export(self, Path(path), sample, axes, overwrite)


def _compact(tensor: torch.Tensor) -> torch.Tensor:
    """In half the bytes, if that loses nothing."""
    return tensor.half() if torch.equal(tensor.half().to(tensor.dtype), tensor) else tensor


def _build(entry: dict[str, Any], file: Any, prefix: str) -> Variant:
    with torch.device("meta"):
        network = build(read_sizes(entry["architecture"], entry["sizes"]))
    keys = [key for key in file.keys() if key.startswith(prefix)]  # noqa: SIM118
    keys = [key for key in keys if not key.startswith(prefix + BASE)]
    # The copies free the model from its file, which safetensors maps into memory.
    state = {key.removeprefix(prefix): file.get_tensor(key).float().clone() for key in keys}
    if not all(tensor.isfinite().all() for tensor in state.values()):
        raise TypeError("weights are not finite")
    pattern = state.pop(PATTERN, None)
    network.load_state_dict(state, assign=True)
    sigmas = entry.get("sigmas")
    sigmas = sigmas and (float(sigmas[0]), float(sigmas[1]))
    noise = KnownNoise(**entry["noise"]) if entry.get("noise") else None
    base = _build(entry["base"], file, prefix + BASE) if entry.get("base") else None
    return Variant(network, entry["provenance"], sigmas, pattern, noise, base)


def _read(path: Path) -> list[Variant]:
    if (size := path.stat().st_size) > LARGEST_FILE:
        raise ValueError(
            f"{path} has {size / 1e6:.0f} MB, and a model may have {LARGEST_FILE / 1e6:.0f}. "
            "Use a .safetensors file that napari-prdenoise saved."
        )
    try:
        header = read_header(path)
        if header["format_version"] <= FORMAT_VERSION:
            check_weights(path, header)
            with safetensors.safe_open(path, "pt") as file:
                return [_build(entry, file, f"{i}.") for i, entry in enumerate(header["variants"])]
    except DAMAGE as error:
        raise ValueError(
            f"{path} is damaged, or is not a napari-prdenoise model. "
            "Use a .safetensors file that napari-prdenoise saved."
        ) from error
    raise ValueError(f"{path} comes from a newer napari-prdenoise. Upgrade the package to open it.")


def _load(name_or_path: str | Path) -> Model:
    files = model_files(name_or_path)
    name = str(name_or_path) if name_or_path in BUNDLED else files[0].stem
    variants = [variant for path in files for variant in _read(path)]
    if name_or_path == FAST:
        variants = [replace(v, network=v.network.faster()) for v in variants]  # type: ignore[operator]
    return Model(name, tuple(variants))


_load_bundled = cache(_load)


def load_model(name_or_path: str | Path | Model) -> Model:
    """Open a bundled or saved model by name, or a model file by path. Nothing is ever unpickled."""
    if isinstance(name_or_path, Model):
        return name_or_path
    return (_load_bundled if name_or_path in BUNDLED else _load)(name_or_path)
