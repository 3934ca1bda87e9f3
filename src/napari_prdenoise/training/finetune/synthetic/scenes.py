"""Pairs of made-up scenes and the user's noise, at many levels, among some of ordinary noise."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
import torch.nn.functional as F
from scipy.ndimage import gaussian_filter

from napari_prdenoise.inference.tuned.block_offsets import filled
from napari_prdenoise.training.finetune.patches import Patch
from napari_prdenoise.training.finetune.synthetic.sources import NoiseSource
from napari_prdenoise.training.pretrain.synthesis import noise, structures, textures
from napari_prdenoise.training.pretrain.synthesis.planes import orient
from napari_prdenoise.training.pretrain.synthesis.sampling import log_uniform, scalar
from napari_prdenoise.training.pretrain.synthesis.scenes import Atlas, Scenes

SIDE = 128
# The user's noise is drawn at up to this many times its level, and as many times less.
LEVELS = 2.5
# The shares of the pairs that get faint spots and lines, and ordinary noise in place of the user's.
STRUCTURED, ORDINARY = 0.3, 0.08
# How often each kind of scene comes, and its greatest contrast over that of the user's own.
KINDS = (
    (Scenes.photo, 10, 1.0),
    (textures.textured, 1, 2.0),
    (textures.dense_spots, 3, 6.0),
    (textures.grains, 1, 3.0),
    (textures.texture, 2, 3.0),
)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Makes torch's draws repeatable, and leaves the caller's as they were. Never yield in it."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        yield


def own_scenes(denoised: list[np.ndarray], blur: float) -> Scenes:
    """The user's planes (channel, Y, X), in place of the training photographs that users lack.

    Each comes blurred by `blur` and also shrunk, which both weaken the noise that is left in it.
    """
    images = []
    for planes in denoised:
        planes = np.stack([*map(filled, planes)])
        low, high = np.percentile(planes, [0.5, 98.5])
        x = ((planes - low) / (high - low or 1)).clip(-0.1, 8).astype(np.float32)
        shrunk = F.interpolate(
            torch.from_numpy(x)[None], scale_factor=0.7, mode="bicubic", antialias=True
        )
        images += [torch.from_numpy(gaussian_filter(x, (0, blur, blur))), shrunk[0]]
    cpu = torch.device("cpu")
    atlas, cells = Atlas(images, cpu), Atlas([x.mean(0, keepdim=True) for x in images], cpu)
    return Scenes(atlas, atlas, cells, cells, Counter())


def made_up(scenes: Scenes, sources: list[NoiseSource], count: int, varied: bool) -> list[Patch]:
    """About `count` pairs. Unless `varied`, all have the user's noise at its own level."""
    total, pairs = sum(share for _, share, _ in KINDS), []
    for kind, share, contrast in KINDS:
        if not (n := round(count * share / total)):
            continue
        for scene in orient(kind(scenes, n, SIDE))[:, None]:
            source = sources[int(torch.randint(len(sources), ()))]
            low, span = source.intensities
            clean = low + span * scene * log_uniform(scene, contrast**-0.5, contrast)
            level = LEVELS ** scalar(-1, 1) if varied else 1
            if scalar(0, 1) < STRUCTURED:
                clean = clean + level * source.sigma * structures.some(clean)
            ordinary = varied and scalar(0, 1) < ORDINARY
            drawn = span * noise.sensor(scene) if ordinary else level * source.draw(clean)
            pairs.append(Patch.of((clean + drawn)[0].numpy(), clean[0].numpy()))
    return pairs
