"""Walks the CUDA paths on any machine, with tensors that have shapes and devices but no values.

A build of torch without CUDA cannot even index a fake CUDA tensor, so they are on its meta device.
"""

import threading
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scenery import TINY, noise, noisy_blobs, noisy_photo, specimen
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from napari_prdenoise.arrays import ImageArray, regions
from napari_prdenoise.inference import engine
from napari_prdenoise.inference.backends import runner, transfers
from napari_prdenoise.inference.backends.base import Device
from napari_prdenoise.inference.backends.probe import probe
from napari_prdenoise.inference.planning import make_plan
from napari_prdenoise.jobs import drain
from napari_prdenoise.models.networks.architectures import build
from napari_prdenoise.settings import Settings
from napari_prdenoise.training import losses
from napari_prdenoise.training.optimiser import Optimiser
from napari_prdenoise.training.pretrain.recipes import RECIPES

CUDA, aten, FOUND = torch.device("meta"), torch.ops.aten, 3


class Card(TorchDispatchMode):
    """Refuses to mix devices, as CUDA does. Every search finds three, and every test is true."""

    def __init__(self, log):
        super().__init__()
        self.log = log

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = {key: x for key, x in (kwargs or {}).items() if key != "pin_memory"}
        with self:
            if (parts := func.decompose(*args, **kwargs)) is not NotImplemented:
                return parts
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        if func is aten._to_copy.default and kwargs.get("device", args[0].device) != args[0].device:
            if args[0].is_meta:
                return torch.ones(args[0].shape, dtype=args[0].dtype)
            self.log.uploads.append(args[0])
        if not any(x.is_meta for x in tensors):
            return func(*args, **kwargs)
        assert func is aten.copy_.default or all(x.is_meta or not x.ndim for x in tensors), func
        if func is aten._local_scalar_dense.default:
            return 1
        if func is aten.nonzero.default:
            return args[0].new_zeros(FOUND, args[0].ndim, dtype=torch.long)
        if func is aten.index.Tensor:
            masks = (i is not None and i.dtype == torch.bool for i in args[1])
            found = args[0].new_zeros(FOUND, dtype=torch.long)
            args = args[0], [found if mask else i for mask, i in zip(masks, args[1], strict=True)]
        if func is aten.convolution.default:
            self.log.threads.add(threading.current_thread())
        return func(*args, **kwargs)


@pytest.fixture
def card(monkeypatch):
    log = SimpleNamespace(uploads=[], threads=set(), faking=lambda *_: Card(log))
    event = SimpleNamespace(synchronize=lambda: None)
    stream = SimpleNamespace(device=CUDA, record_event=lambda: event)
    monkeypatch.setattr(torch.cuda, "Stream", lambda _: stream)
    monkeypatch.setattr(torch.cuda, "stream", log.faking)
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    monkeypatch.setattr(transfers, "QUEUED", CUDA.type)
    monkeypatch.setitem(engine.TILES_AHEAD, CUDA.type, engine.TILES_AHEAD["cuda"])
    monkeypatch.setattr(engine, "proven", lambda device: device)
    monkeypatch.setattr(runner, "_prepared", {})
    yield log
    transfers._server.cache_clear()


def moving():
    scene = 200 * specimen((64, 64))
    return np.stack([np.roll(scene, 2 * i, 0) for i in range(6)]) + noise((6, 64, 64), 10) + 100


CASES = {
    "plane": (noisy_blobs(dtype=np.uint16), "YX", Settings(tile=48, dtype="uint16")),
    "movie": (moving().astype("u2"), "TYX", Settings(uncertainty=True, spikes="keep")),
    "rgba": (np.dstack([noisy_photo(), noisy_photo()[..., 0]]), "YXS", Settings(strength=0.5)),
    "float64": (noisy_blobs().astype(">f8"), "YX", Settings("fusion-paper")),
    "version 1": (noisy_blobs(), "YX", Settings(TINY)),
}


@pytest.mark.filterwarnings("ignore:Rounding")  # Its sums, like all values, come back as 1.
@pytest.mark.parametrize("case", CASES)
def test_denoising_runs_on_the_card_in_one_thread(card, monkeypatch, case):
    pixels, axes, settings = CASES[case]
    image = ImageArray.of(pixels, axes)
    plan = replace(drain(make_plan(image, settings)), device=Device(CUDA, torch.bfloat16))
    monkeypatch.setattr(regions, "CHUNK_PIXELS", pixels[0].size * 3 if case == "movie" else 1e9)
    chunks = []
    with card.faking():
        drain(engine.denoise_chunks(plan, image, lambda _, chunk: chunks.append(chunk.pixels)))
    assert np.concatenate(chunks).shape == pixels.shape
    assert (np.concatenate(chunks) == 1).all()
    assert len(card.threads - {threading.current_thread()}) == len(card.threads) == 1
    sent = [x for x in card.uploads if x.ndim > 2 and x.shape[-1] == pixels.shape[axes.index("X")]]
    assert sum(x.nbytes for x in sent) == pixels.nbytes


@pytest.mark.parametrize("name", ["fusion-gray", "fusion-paper-colour", "feature-space-gray-low"])
def test_a_training_step_stays_on_the_card(card, name):
    recipe = RECIPES[name]
    network, (image, *told) = build(recipe.sizes), probe(recipe.sizes.channels)
    around = image[:, None].repeat(1, 10, 1, 1, 1), torch.ones(1, 10)
    batches = {
        losses.planes_and_stacks: (image, image, *told, image, image, *told, *around),
        losses.metering: (image, *told),
    }
    with card.faking():
        network.to(CUDA)
        for stage in recipe.stages[:2] if name == "fusion-gray" else recipe.stages[-1:]:
            batch = tuple(x.to(CUDA) for x in batches.get(stage.loss, (image, image)))
            loss = Optimiser(network, torch.float32, stage.loss).step(batch, 1)
            assert (loss.device, loss.shape) == (CUDA, ())
