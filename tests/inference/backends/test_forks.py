import os
import subprocess
import sys

import pytest

FORKING = """
import multiprocessing, dask.array as da, numpy as np, torch
import napari_prdenoise as prd

def work(_):
    image = np.random.default_rng(0).normal(size=(4, 160, 160))
    return prd.denoise(image), np.asarray(prd.denoise(da.from_array(image, (1, 160, 160))))

torch.set_num_threads(2)
expected = work(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    np.testing.assert_allclose(pool.apply_async(work, [0]).get(40), expected, atol=0.02)
print("the same")
"""

MEASURING = """
import multiprocessing, numpy as np, torch
import napari_prdenoise as prd

def work(_):
    return prd.estimate_noise(np.random.default_rng(0).normal(size=(4, 256, 256))).sigma

torch.set_num_threads(2)
expected = work(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    np.testing.assert_allclose(pool.apply_async(work, [0]).get(40), expected, rtol=1e-3)
print("the same")
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_worker_denoises_after_its_parent_has():
    assert subprocess.check_output([sys.executable, "-c", FORKING], text=True) == "the same\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_worker_measures_noise_after_its_parent_has():
    assert subprocess.check_output([sys.executable, "-c", MEASURING], text=True) == "the same\n"
