"""The scenes with a known truth that come with the data sets, and real instruments' images."""

import runpy

import numpy as np
import pytest
import tifffile
from scenery import rms
from scipy.ndimage import median_filter, uniform_filter

import napari_prdenoise as prd

pytestmark = [pytest.mark.numerical, pytest.mark.filterwarnings("ignore:Next to no noise")]


@pytest.mark.parametrize(("model", "slack"), [("fusion", 0), ("fusion-fast", 1)])
def test_every_still_scene_reaches_its_floor(data_folder, model, slack):
    scenes = runpy.run_path(str(data_folder.parent / "scenes.py"))
    cases = scenes["stills"](np.random.default_rng(0), scenes["specimen"](1))
    gains = {case.name: (case.gain(prd.denoise(case.noisy, model)), case.floor) for case in cases}
    assert {k: x for k, (x, floor) in gains.items() if not x >= max(floor - slack, -0.5)} == {}


@pytest.mark.parametrize("model", ["fusion", "fusion-fast", "feature-space", "fusion-paper"])
def test_the_grains_and_the_data_bar_of_an_electron_micrograph_stay(data_folder, model):
    image = tifffile.imread(data_folder / "instruments/zeiss_sem_grains.tif").astype(float)
    removed = image - prd.denoise(image, model)
    detail = image - uniform_filter(image, 7)
    share = uniform_filter(removed[:345] ** 2, 32) / uniform_filter(detail[:345] ** 2, 32)
    assert share.max() < 0.3**2
    assert not removed[353:].any()


def test_a_cameras_warm_pixels_leave_no_dots(data_folder):
    burst = tifffile.imread(data_folder / "real/more/scmos_burst.tif")
    sigma = rms(np.diff(burst.astype(float), axis=0)) / 2**0.5
    for result in (prd.denoise(burst[0]), prd.denoise(burst)[10]):
        dark = median_filter(result, 7) < np.median(result)
        assert (result - median_filter(result, 3))[dark].max() < sigma
