"""Neighbouring planes help where they show the same scene, and do no harm where they do not."""

import dask.array as da
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scenery import (
    agreement,
    blobs,
    known_shortfall,
    noise,
    noisy_photo,
    photo,
    puncta,
    rms,
    specimen,
    texture,
)
from scipy.ndimage import gaussian_filter, label, shift

import napari_prdenoise as prd
from napari_prdenoise.arrays import ImageArray, regions
from napari_prdenoise.arrays.axes import context_axis
from napari_prdenoise.inference import engine
from napari_prdenoise.inference.engine import denoise_chunks
from napari_prdenoise.inference.planning import make_plan
from napari_prdenoise.inference.series.neighbours import Series
from napari_prdenoise.jobs import drain
from napari_prdenoise.models.spec import Footprint, Neighbourhood
from napari_prdenoise.settings import Settings

SCENE = photo().mean(-1)[:96, :112]


def movie(length=5, sigma=25):
    return (SCENE + noise((length, *SCENE.shape), sigma)).astype(np.float32)


def gain(noisy, clean, axes="TYX"):
    """In dB, over denoising each plane on its own."""
    alone, helped = (prd.denoise(noisy, axes=axes, context=c) for c in (None, "auto"))
    return 20 * np.log10(rms(alone - clean) / rms(helped - clean))


def plan(image, axes=None):
    return drain(make_plan(ImageArray.of(image, axes), Settings()))


def moving(places):
    """A specimen at these places, and the same with shot noise."""
    field = 15 * specimen((160, 160))
    clean = np.stack([shift(field, place, order=1)[32:128, 32:128] for place in places])
    return np.random.default_rng(0).poisson(clean).astype(np.uint16), clean


@pytest.mark.parametrize(("length", "least"), [(2, 1), (4, 2.3), (9, 5), (40, 9)])
@pytest.mark.numerical
def test_a_still_scene_gains(length, least):
    assert gain(movie(length), SCENE) > least


@pytest.mark.parametrize(
    "places",
    [np.outer(np.arange(-12, 12), [0.7, -1.1]), noise((24, 2), 3)],
    ids=["drift", "jitter"],
)
@pytest.mark.numerical
def test_motion_is_followed_and_the_result_is_not_moved(places):
    noisy, clean = moving(places)
    track = plan(noisy).series.track.reshape(-1, 2)
    assert (track - places).std(0).max() < 0.4
    assert gain(noisy, clean, axes=None) > 4


@pytest.mark.numerical
def test_alternate_lines_that_are_displaced_stay_so():
    noisy, clean = moving(noise((24, 2), 2))
    for stack in (noisy, clean):
        stack[:, 1::2] = np.roll(stack[:, 1::2], 3, 2)
    assert plan(noisy).series.comb == 3
    straight = [np.roll(x[:, 1::2], -3, 2)[..., 4:-4] for x in (prd.denoise(noisy), clean)]
    assert rms(straight[0] - straight[1]) < 1.25 * rms(
        prd.denoise(moving(noise((24, 2), 2))[0]) - moving(noise((24, 2), 2))[1]
    )


def test_an_rgb_movie_gains_in_the_colour_network():
    clean = np.stack([photo()[:80, :80]] * 12)
    noisy = clean + noise(clean.shape, 20)
    assert plan(noisy, "TYXS").record()["variant"] == "colour"
    assert gain(noisy, clean, "TYXS") > 3
    assert plan(noisy_photo()).series is None


def test_unrelated_identical_and_fast_moving_planes_lose_little():
    unrelated = np.stack([SCENE, blobs(SCENE.shape), SCENE[::-1], SCENE[:, ::-1], 255 - SCENE])
    racing = np.stack([photo()[:96, 12 * i :, 1][:, :96] for i in range(5)])
    for clean in (unrelated, racing):
        assert gain(clean + noise(clean.shape, 25), clean) > -0.05
    assert gain(movie(1).repeat(5, 0), SCENE) > -0.1
    assert "copies" in plan(movie(1).repeat(5, 0), "TYX").context


@pytest.mark.numerical
def test_unlabelled_channels_of_one_tissue_stay_apart():
    cells, count = label(texture(3) > 0.3)
    levels = np.random.default_rng(0).gamma(2, 6, (30, count + 1)) * (np.arange(count + 1) > 0)
    stack = np.random.default_rng(1).poisson(2 + gaussian_filter(levels[:, cells], (0, 1, 1)))
    np.testing.assert_array_equal(prd.denoise(stack), prd.denoise(stack, context=None))


@pytest.mark.parametrize("stride", [2, 3, 5])
@pytest.mark.numerical
def test_interleaved_channels_are_kept_apart(stride):
    clean = np.tile([15 * specimen((96, 96), 5 * i) for i in range(stride)], (12, 1, 1))
    noisy = np.random.default_rng(0).poisson(clean)
    assert f"as {stride} interleaved series" in plan(noisy).context
    assert gain(noisy, clean, axes=None) > 4


def test_of_z_and_t_the_one_that_helps_more_is_taken():
    changing = 20 * np.stack([puncta(0.01, 1.5, (64, 64), i) for i in range(12)])
    changing = gaussian_filter(changing, (0.8, 0, 0))[:, None].repeat(8, 1)
    noisy = changing + noise(changing.shape, 2)
    assert [plan(noisy, axes).context for axes in ("TZYX", "ZTYX")] == [
        "planes along Z",
        "planes along time",
    ]


def test_differences_tell_still_texture_from_noise_and_coarse_noise_from_a_specimen():
    grass = 10 * texture(0.2, (96, 96))
    noisy = grass + noise((12, 96, 96), 3)
    assert rms(prd.denoise(noisy, axes="TYX") - grass) < 1.5
    clean = 200 * specimen()
    noisy = clean + 8 * np.stack([texture(1.5, seed=i + 9) for i in range(12)])
    assert rms(prd.denoise(noisy, axes="TYX") - clean) < 4


def test_a_smooth_scene_under_blotchy_noise_is_one_series(request):
    clean = 100 + 4 * texture(14, (128, 128))
    blotches = np.stack([texture(2, (128, 128), seed=i + 9) for i in range(4)])
    noisy = clean + noise(blotches.shape, 10) + 3 * blotches
    assert plan(noisy, "TYX").context == "planes along time"
    assert (won := gain(noisy, clean)) > 1.5
    known_shortfall(request, True, "1.74 of 2 dB")
    assert won > 2


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.numerical
def test_jitter_is_followed_under_a_photon_a_pixel_and_under_hum(seed):
    rng, (y, x) = np.random.default_rng(seed), np.indices((96, 96))
    places = rng.normal(0, 3, (70, 2))
    counts = rng.poisson(moving(places)[1].clip(0) / 8)
    hum = np.sin(0.9 * x + 0.4 * y + rng.uniform(0, 7, (70, 1, 1)))
    for noisy in (counts, counts + hum):
        assert (plan(noisy, "TYX").series.track.reshape(-1, 2) - places).std(0).max() < 0.4
    assert plan(rng.poisson(moving(0 * places)[1] / 8) + hum, "TYX").series.track is None


def test_molecules_that_blink_are_not_taken_for_noise():
    clean = 10 + 150 * np.stack([puncta(0.02, 1.1, (96, 96), i) for i in range(12)])
    assert gain(np.random.default_rng(0).poisson(clean), clean) > -0.1


@pytest.mark.parametrize("kind", ["gaussian", "poisson"])
@pytest.mark.numerical
def test_a_stack_of_pure_noise_holds_no_false_spot(kind):
    shape = 16, 256, 256
    stack = (
        noise(shape) if kind == "gaussian" else np.random.default_rng(0).poisson(4, shape) / 2 - 2
    )
    assert np.abs(prd.denoise(stack.astype(np.float32), axes="TYX")).max() < 2


@pytest.mark.parametrize(
    ("width", "peak"),
    [(0.7, 5), (0.7, 10), (0.7, 1e4), (1, 5), (1, 20), (2, 5)],
)
@pytest.mark.numerical
def test_a_flash_stays_in_its_own_frame(width, peak):
    y, x = np.mgrid[:128, :128] % 32 - 16
    shape = np.exp(-0.5 * (y**2 + x**2) / width**2)
    clean = peak * shape * (np.arange(5) == 2)[:, None, None]
    # Opposite noise in the second channel cancels the noise's own share of the amplitudes.
    noisy = clean + np.multiply.outer([1, -1], noise(clean.shape))
    alone, helped = (
        prd.denoise(noisy, axes="CTYX", context=c)[..., shape == 1].mean((0, 2))
        for c in (None, "auto")
    )
    assert 0.9 * alone[2] < helped[2] < 1.05 * peak
    assert np.abs(helped[[0, 1, 3, 4]]).max() < min(0.1 * peak, 0.5)


def test_bad_pixels_and_extreme_planes_do_not_reach_their_neighbours():
    image = movie()
    image[0], image[1, 30:40, 30:40], image[3, 60, 60], image[4] = (
        0,
        np.nan,
        np.inf,
        1e30 * image[4],
    )
    result = prd.denoise(image, axes="ZYX")
    np.testing.assert_array_equal(np.isfinite(result), np.isfinite(image))
    assert not result[0].any()
    assert rms(result[2] - SCENE) < rms(prd.denoise(image[2]) - SCENE)


@pytest.mark.parametrize(
    ("axes", "shape", "context", "expected"),
    [
        ("TZCYX", (9, 5, 2, 8, 8), "auto", 1),
        ("TZCYX", (9, 2, 2, 8, 8), "auto", 0),
        ("TZCYX", (9, 5, 2, 8, 8), "t", 0),
        ("TZCYX", (1, 1, 5, 8, 8), "auto", None),
        ("ZYX", (1, 8, 8), "Z", None),
        ("QYX", (9, 8, 8), "auto", None),
        ("QYXC", (9, 8, 8, 2), "Z", 0),
        ("YXT", (8, 8, 9), "auto", 2),
    ],
)
def test_which_axis_is_used(axes, shape, context, expected):
    assert context_axis(shape, axes, context) == expected


@pytest.mark.parametrize("context", ["C", "Y", "T", "ZZ", "", 7, True])
def test_channels_and_absent_axes_are_refused(context):
    with pytest.raises(ValueError, match="neighbouring planes"):
        prd.denoise(noise((2, 3, 8, 8)), axes="CZYX", context=context)


def test_only_a_stack_network_can_be_asked_for_neighbours():
    with pytest.raises(ValueError, match="does not use neighbouring planes"):
        prd.denoise(movie(2), "fusion-paper", context="T")


@pytest.mark.parametrize(("axes", "length"), [("CYX", 9), (None, 4)])
def test_channels_and_short_unknown_axes_stay_apart(axes, length):
    assert agreement(prd.denoise(movie(length), axes=axes)[2], prd.denoise(movie(length)[2])) > 70


@given(st.integers(2, 40), st.integers(1, 3), st.booleans(), st.data())
def test_what_is_read_holds_all_the_neighbours(length, stride, wraps, draws):
    blocks = range(-1, 0), range(1, 2), range(-2, -1), range(2, 3)
    series = Series(0, Neighbourhood(blocks, Footprint(1, 0), wraps), 1 if wraps else stride)
    index = draws.draw(st.integers(0, length - 1))
    read = range(length)[series.needed(slice(index, index + 1), length)]
    members = [i for block in series.members(index, length) for i in block]
    assert set(members) <= set(read) - {index}
    assert not wraps or len(set(members)) == min(length - 1, 4)


def test_a_movie_whole_equals_its_halves_away_from_the_cut():
    stack = blobs((32, 32)) + noise((90, 32, 32), 10)
    halves = np.concatenate([prd.denoise(half, axes="TYX") for half in np.split(stack, 2)])
    away = np.r_[:8, 82:90]
    assert rms((halves - prd.denoise(stack, axes="TYX"))[away]) < 1


def test_streaming_reads_each_plane_once(monkeypatch):
    stack, reads = blobs((2, 32, 32)) + noise((90, 2, 32, 32), 10), np.zeros((90, 2))

    class Counting:
        shape, dtype = stack.shape, stack.dtype

        def __getitem__(self, region):
            reads[region[:2]] += 1
            return stack[region]

    monkeypatch.setattr(regions, "CHUNK_PIXELS", 32 * 32)
    made, result = plan(stack, "TCYX"), np.empty(stack.shape)
    drain(
        denoise_chunks(
            made, ImageArray(Counting(), "TCYX"), lambda at, x: result.__setitem__(at, x.pixels)
        )
    )
    assert (reads == 1).all()
    assert agreement(result, prd.denoise(stack, axes="TCYX")) > 70


@pytest.mark.parametrize("suffix", ["tif", "ome.zarr"])
def test_planes_whose_neighbours_fill_the_memory_are_streamed_in_bands(
    run, tmp_path, monkeypatch, suffix
):
    stack = (blobs((1100, 32)) + noise((3, 1100, 32), 10)).astype(np.float32)
    tifffile.imwrite(tmp_path / "in.tif", stack, imagej=True, metadata={"axes": "TYX"})
    monkeypatch.setattr(engine, "NEIGHBOURS_BYTES", stack.nbytes // 2)
    heights, image = [], ImageArray(stack, "TYX")
    drain(denoise_chunks(plan(stack, "TYX"), image, lambda _, x: heights.append(x.pixels.shape[1])))
    assert heights == [512] * 6 + [76] * 3
    assert run("denoise", tmp_path / "in.tif", "-o", tmp_path / f"out.{suffix}")[0] == 0
    [result] = prd.read_images(tmp_path / f"out.{suffix}")
    assert rms(result.data.compute() - prd.denoise(stack, axes="TYX")) < 0.05


@pytest.mark.usefixtures("float32")
def test_tiles_chunks_axis_order_and_units_change_nothing(monkeypatch):
    scene = 200 * specimen((400, 48))
    image = np.stack([np.roll(scene, 2 * i, 0) for i in range(8)])[:, None] + noise(
        (8, 2, 400, 48), 30
    )
    whole = prd.denoise(image, axes="TCYX")
    assert rms(prd.denoise(image, axes="TCYX", tile=100) - whole) < 0.002 * 30
    assert agreement(prd.denoise(image[:, 1], axes="ZYX"), whole[:, 1]) > 100
    order = 2, 1, 3, 0
    assert agreement(prd.denoise(image.transpose(order), axes="YCXT"), whole.transpose(order)) > 100
    assert agreement(prd.denoise(1e-6 * (image + 5e4), axes="TCYX") * 1e6 - 5e4, whole) > 100
    monkeypatch.setattr(regions, "CHUNK_PIXELS", 128 * 48)
    monkeypatch.setattr(regions, "BAND", 128)
    lazy = prd.denoise(da.from_array(image), axes="TCYX")
    assert lazy.numblocks == (8, 2, 4, 1)
    assert rms(lazy.compute() - whole) < 0.002 * 30


def test_the_command_takes_the_axis_from_the_file(run, tmp_path, monkeypatch):
    monkeypatch.setattr(regions, "CHUNK_PIXELS", SCENE.size)
    source = tmp_path / "in.tif"
    tifffile.imwrite(source, movie(7), imagej=True, metadata={"axes": "TYX"})
    for options, context in (((), "T"), (("--context", "none"), None)):
        status, text = run("denoise", source, "-o", tmp_path / f"{context}.tif", *options)
        assert status == 0 and ("planes along time" if context else "each plane on its own") in text
        result = tifffile.imread(tmp_path / f"{context}.tif")
        assert agreement(result, prd.denoise(movie(7), axes="TYX", context=context)) > 70
