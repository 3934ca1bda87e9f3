"""Files go through the command, and are read back with other libraries."""

import itertools
import json

import imagecodecs
import numpy as np
import ome_types
import PIL.Image
import pytest
import tifffile
import zarr
from copies import read
from ome_zarr_models.v05.image import Image as ValidatedImage
from scenery import TINY, TINY_DEFAULT, agreement, noisy_blobs, noisy_photo

import napari_prdenoise as prd
from napari_prdenoise.arrays import regions
from napari_prdenoise.io import units
from napari_prdenoise.io.formats import header_as_stored
from napari_prdenoise.io.metadata import Step

STACK = (noisy_blobs((2, 3, 2, 40, 50)) * 16).astype(np.uint16)
GRAY = noisy_blobs((40, 50), dtype=np.uint8)
RAMP = np.arange(256, dtype=np.uint8)
GREEN = np.stack([0 * RAMP, RAMP, 0 * RAMP])


@pytest.fixture
def convert(run, tmp_path):
    def convert(source, output="out.tif", *options):
        status, text = run("denoise", tmp_path / source, "-o", tmp_path / output, *options)
        assert status == 0, text
        return tmp_path / output

    return convert


@pytest.fixture(scope="module")
def denoised_stack():
    return prd.denoise(STACK, axes="TZCYX")


def write_hyperstack(path):
    info = {"axes": "TZCYX", "unit": "um", "spacing": 0.4, "finterval": 250, "tunit": "ms"}
    info |= {"Labels": ["=1+1", "Zellkern é"] * 6, "LUTs": [GREEN, GREEN[::-1]], "Info": "note"}
    tifffile.imwrite(path, STACK, imagej=True, resolution=(8, 4), metadata=info, byteorder=">")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bigtiff": True},
        {"compression": "lzw"},
        {"compression": "zlib", "predictor": True},
        {"compression": "zlib", "tile": (16, 16)},
        {"byteorder": ">"},
        {"ome": True},
        {"imagej": True},
    ],
    ids=str,
)
def test_tiff_flavours_are_read_right(tmp_path, convert, denoised_stack, options):
    tifffile.imwrite(tmp_path / "in.tif", STACK, metadata={"axes": "TZCYX"}, **options)
    with tifffile.TiffFile(convert("in.tif")) as tiff:
        assert tiff.series[0].axes == "TZCYX"
        np.testing.assert_array_equal(tiff.asarray(), denoised_stack)


def test_packed_12_bit_tiff(tmp_path, convert):
    plane = STACK[0, 0, 0]
    packed = np.packbits((plane[..., None] >> np.arange(11, -1, -1) & 1).reshape(40, -1), axis=1)
    tifffile.imwrite(tmp_path / "in.tif", packed, metadata=None)
    with tifffile.TiffFile(tmp_path / "in.tif", mode="r+b") as tiff:
        tiff.pages[0].tags["ImageWidth"].overwrite(50)
        tiff.pages[0].tags["BitsPerSample"].overwrite(12)
    np.testing.assert_array_equal(tifffile.imread(convert("in.tif")), prd.denoise(plane))


def test_pages_without_any_metadata(tmp_path, convert):
    pages = [PIL.Image.fromarray(plane) for plane in STACK[0, :, 0]]
    pages[0].save(tmp_path / "in.tif", save_all=True, append_images=pages[1:])
    np.testing.assert_array_equal(tifffile.imread(convert("in.tif")), prd.denoise(STACK[0, :, 0]))


def test_planes_saved_one_by_one_stay_one_stack(tmp_path, convert):
    with tifffile.TiffWriter(tmp_path / "in.tif") as tiff:
        for plane in STACK[0, :, 0]:
            tiff.write(plane, contiguous=True)
    np.testing.assert_array_equal(tifffile.imread(convert("in.tif")), prd.denoise(STACK[0, :, 0]))


@pytest.mark.parametrize("planes", [3, 4])
def test_a_short_stack_that_tifffile_stored_as_rgb_is_a_stack(tmp_path, convert, planes):
    stack = noisy_blobs((planes, 40, 50), dtype=np.uint16)
    tifffile.imwrite(tmp_path / "in.tif", stack, photometric="rgb", planarconfig="separate")
    np.testing.assert_array_equal(tifffile.imread(convert("in.tif")), prd.denoise(stack))


def test_planar_rgb(tmp_path, convert):
    planar = np.moveaxis(noisy_photo(), -1, 0)
    tifffile.imwrite(tmp_path / "in.tif", planar, photometric="rgb", planarconfig=2, metadata=None)
    np.testing.assert_array_equal(tifffile.imread(convert("in.tif")), prd.denoise(noisy_photo()))


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_pictures_palette_is_colours(tmp_path, convert, suffix):
    picture = PIL.Image.fromarray(noisy_photo()).quantize(256)
    picture.save(tmp_path / f"in.{suffix}")
    expected = prd.denoise(np.asarray(picture.convert("RGB")))
    np.testing.assert_array_equal(tifffile.imread(convert(f"in.{suffix}")), expected)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_stains_display_table_is_kept_as_one(tmp_path, convert, suffix):
    picture = PIL.Image.fromarray(GRAY)
    picture.putpalette(GREEN.T.tobytes())
    picture.save(tmp_path / f"in.{suffix}")
    with tifffile.TiffFile(convert(f"in.{suffix}")) as tiff:
        np.testing.assert_array_equal(tiff.asarray(), prd.denoise(GRAY))
        np.testing.assert_array_equal(np.squeeze(tiff.imagej_metadata["LUTs"]), GREEN)
        np.testing.assert_array_equal(tiff.pages[0].colormap >> 8, GREEN)  # What ImageJ reads.


@pytest.mark.parametrize("samples", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_png(tmp_path, convert, samples, dtype):
    image = np.dstack([noisy_photo(), noisy_photo()[..., :1]])[..., :samples].squeeze()
    image = image.astype(dtype) * dtype(np.iinfo(dtype).max // 255)
    (tmp_path / "in.png").write_bytes(imagecodecs.png_encode(image))
    expected = prd.denoise(image, axes="YXS"[: image.ndim])
    np.testing.assert_array_equal(tifffile.imread(convert("in.png")), expected)


@pytest.mark.parametrize("image", [noisy_photo(), GRAY, STACK[0, 0, 0]], ids=["rgb", "8", "16"])
def test_png_output_keeps_its_depth_and_records_the_run(tmp_path, convert, image):
    PIL.Image.fromarray(image).save(tmp_path / "in.png")
    with PIL.Image.open(convert("in.png", "out.png", "--strength", 0.5)) as picture:
        np.testing.assert_array_equal(picture, prd.denoise(image, strength=0.5, dtype=image.dtype))
        record = json.loads(picture.info["napari-prdenoise"])
    assert (record["model"], record["strength"]) == ("fusion", 0.5)


def test_jpeg_is_upright_and_keeps_its_profile_and_exif(tmp_path, convert):
    exif = PIL.Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "Maker"
    photo = PIL.Image.fromarray(noisy_photo()[:100])
    photo.save(tmp_path / "in.jpg", exif=exif, icc_profile=b"profile", quality=98)
    with (
        PIL.Image.open(tmp_path / "in.jpg") as stored,
        PIL.Image.open(convert("in.jpg", "o.jpg")) as out,
    ):
        assert agreement(np.asarray(out), prd.denoise(np.rot90(np.asarray(stored), -1))) > 38
        assert dict(out.getexif()) == {0x010F: "Maker"}
        assert out.info["icc_profile"] == b"profile"


@pytest.mark.parametrize("output", ["out.tif", "out.ome.tif", "out.zarr"])
@pytest.mark.parametrize("ome", [True, False])
def test_every_series_is_denoised(tmp_path, convert, output, ome):
    positions = [STACK[0, :, 0], STACK[1, :, 1, :30], STACK[1, :, 0]]
    with tifffile.TiffWriter(tmp_path / "in.tif", ome=ome) as tiff:
        for position in positions:
            tiff.write(position, photometric="minisblack", metadata={"axes": "ZYX"})
    for (result, _), position in zip(read(convert("in.tif", output)), positions, strict=True):
        np.testing.assert_array_equal(result, prd.denoise(position, axes="ZYX"))


def test_imagej_metadata_is_kept(tmp_path, convert):
    write_hyperstack(tmp_path / "in.tif")
    with tifffile.TiffFile(convert("in.tif")) as tiff:
        info = tiff.imagej_metadata
        assert tiff.pages[0].resolution == (8, 4)
    assert [info[k] for k in ("unit", "spacing", "finterval", "tunit")] == [
        "micron",
        0.4,
        250,
        "ms",
    ]
    assert info["Labels"][:2] == ["=1+1", "Zellkern é"]
    np.testing.assert_array_equal(info["LUTs"][0], GREEN)
    assert info["Info"].startswith("note\n") and '"model": "fusion"' in info["Info"]


def test_ome_tiff_is_valid_and_calibrated(tmp_path, convert):
    write_hyperstack(tmp_path / "in.tif")
    pixels = ome_types.from_tiff(convert("in.tif", "out.ome.tif"), validate=True).images[0].pixels
    assert (pixels.physical_size_x, pixels.physical_size_y, pixels.physical_size_z) == (
        0.125,
        0.25,
        0.4,
    )
    assert (pixels.time_increment, pixels.time_increment_unit.value) == (250, "ms")
    assert [channel.name for channel in pixels.channels] == ["=1+1", "Zellkern é"]


def test_ome_zarr_is_valid_and_calibrated(tmp_path, convert, denoised_stack):
    write_hyperstack(tmp_path / "in.tif")
    group = zarr.open_group(convert("in.tif", "out.ome.zarr"), mode="r")
    [pyramid] = ValidatedImage.from_zarr(group).attributes.ome.multiscales
    assert [(axis.name, axis.unit) for axis in pyramid.axes] == [
        ("t", "millisecond"), ("c", None), *((name, "micrometer") for name in "zyx")
    ]  # fmt: skip
    assert pyramid.datasets[0].coordinateTransformations[0].scale == [250, 1, 0.4, 0.25, 0.125]
    np.testing.assert_array_equal(group["0"], denoised_stack.swapaxes(1, 2))
    window, second = group.attrs["ome"]["omero"]["channels"][1]["window"], group["0"][:, 1]
    assert (window["start"], window["end"]) == (second.min(), second.max())


def test_calibration_survives_a_trip_through_every_format(tmp_path, convert):
    write_hyperstack(tmp_path / "0.tif")
    [(_, first)] = read(tmp_path / "0.tif")
    names = ["0.tif", "1.ome.tif", "2.ome.zarr", "3.tif", "4.tif"]
    for source, output in itertools.pairwise(names):
        dtype = "float16" if output == "3.tif" else "float32"  # Only tifffile's dialect holds it.
        [(_, header)] = read(convert(source, output, "--dtype", dtype, "--model", TINY))
        assert (header.axes, header.steps) == (first.axes, first.steps)
        assert header.channel_names == first.channel_names
        assert header.provenance["source"]["name"] == source


def test_the_viewer_is_told_the_axes_of_our_ome_zarr_in_their_stored_order(tmp_path, run):
    source, store = tmp_path / "in.tif", tmp_path / "out.ome.zarr"
    tifffile.imwrite(source, noisy_blobs((2, 2, 24, 32)), imagej=True, metadata={"axes": "ZCYX"})
    assert run("denoise", source, "-o", store)[0] == 0
    assert header_as_stored(store).axes == "CZYX"


def test_ome_zarr_0_4_from_another_writer(tmp_path, convert):
    group = zarr.create_group(tmp_path / "in.zarr", zarr_format=2)
    group.create_array("s0", data=STACK[0, :, 0])
    axes = [{"name": name, "type": "space", "unit": "nanometer"} for name in "zyx"]
    level = {"path": "s0", "coordinateTransformations": [{"type": "scale", "scale": [300, 65, 65]}]}
    group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": [level]}]
    [(result, header)] = read(convert("in.zarr"))
    np.testing.assert_array_equal(result, prd.denoise(STACK[0, :, 0], axes="ZYX"))
    assert header.steps["Z"] == Step(300, "nm")
    assert header.steps["X"] == (pytest.approx(65), "nm")


@pytest.mark.parametrize("output", ["out.tif", "out.zarr", "out.png"])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_plane_streamed_in_bands_equals_the_whole(
    tmp_path, convert, monkeypatch, output, compression
):
    monkeypatch.setattr(regions, "CHUNK_PIXELS", 1000)
    image = noisy_blobs((1301, 61), dtype=np.uint16) * 200
    tifffile.imwrite(tmp_path / "in.tif", image, compression=compression)
    [(result, _)] = read(convert("in.tif", output))
    assert agreement(result, prd.denoise(image)) > 70
    if output == "out.zarr":
        quarter = zarr.open(tmp_path / output)["2"]
        assert quarter.shape == (326, 16)
        means = result[:1300, :60].reshape(325, 4, 15, 4).mean((1, 3))
        np.testing.assert_allclose(quarter[:325, :15], means, rtol=1e-5)


@pytest.mark.parametrize(
    ("output", "model"),
    [("out.tif", "fusion-fast"), ("out.ome.tif", TINY_DEFAULT), ("out.ome.zarr", TINY_DEFAULT)],
)
def test_real_files_reopen_with_their_axes_and_calibration(data_folder, convert, output, model):
    """One case is enough to show that trained weights keep these files' intensity."""
    sources = sorted((data_folder / "files").iterdir())
    assert len(sources) == 9
    for source in sources:
        # One file has a hot pixel that holds 3 % of its intensity.
        options = "--spikes", "keep", "--model", model, "--context", "none"
        path = convert(source, output, "--overwrite", *options)
        [(before, original)], [(after, header)] = read(source), read(path)
        assert (header.axes, header.shape) == (original.axes, original.shape)
        assert header.channel_names == original.channel_names
        for letter in set(original.steps) & set(original.axes):
            step = original.steps[letter]
            assert header.steps[letter] == (pytest.approx(step.size), step.unit), source.name
        assert after.mean() == pytest.approx(before.mean(dtype=float), rel=1e-4)
        if output == "out.ome.tif":
            ome_types.from_tiff(path, validate=True)
        if output == "out.ome.zarr":
            ValidatedImage.from_zarr(zarr.open_group(path, mode="r"))


@pytest.mark.parametrize("spelling", ["micron", "microns", "um", "\\u00B5m", "micrometers", "µm"])
def test_spellings_of_micrometre(spelling):
    assert units.symbol(spelling) == "µm"


@pytest.mark.parametrize("shape", [(40, 50, 2), (3, 40, 50, 2)])
def test_a_bare_array_with_channels_last(tmp_path, convert, shape):
    image = np.moveaxis(noisy_blobs((2, *shape[:-1]), dtype=np.uint16), 0, -1)
    tifffile.imwrite(tmp_path / "in.tif", image)
    [(result, header)] = read(convert("in.tif"))
    assert header.axes.endswith("CYX")
    np.testing.assert_array_equal(np.moveaxis(result, -3, -1), prd.denoise(image))


def test_an_imagej_stack_with_a_stepped_table_holds_intensities(tmp_path, convert):
    stack = np.stack([GRAY, GRAY])
    table = np.random.default_rng(0).integers(0, 65536, (3, 16), np.uint16).repeat(16, 1)
    tifffile.imwrite(
        tmp_path / "in.tif", stack, imagej=True, colormap=table, metadata={"axes": "ZYX"}
    )
    result = tifffile.imread(convert("in.tif"))
    np.testing.assert_array_equal(result, prd.denoise(stack, axes="ZYX"))


def test_the_frame_interval_comes_from_the_planes_times(tmp_path, convert):
    info = {"axes": "TYX", "Plane": {"DeltaT": [0.0, 2.5, 5.0]}}
    tifffile.imwrite(
        tmp_path / "in.ome.tif", STACK[0, :, 0], photometric="minisblack", metadata=info
    )
    assert read(convert("in.ome.tif"))[0][1].steps["T"] == Step(2.5, "s")


def test_ome_zarr_0_3(tmp_path, convert):
    group = zarr.create_group(tmp_path / "in.zarr", zarr_format=2)
    group.create_array("0", data=GRAY)
    group.attrs["multiscales"] = [{"axes": ["y", "x"], "datasets": [{"path": "0"}]}]
    np.testing.assert_array_equal(tifffile.imread(convert("in.zarr")), prd.denoise(GRAY))


def test_micro_managers_pixel_size(tmp_path):
    tags = {"resolution": (1e4 / 0.65,) * 2, "resolutionunit": "CENTIMETER", "metadata": None}
    tifffile.imwrite(tmp_path / "in.tif", GRAY, description="ImageJ=1.51\nunit=um\n", **tags)
    assert read(tmp_path / "in.tif")[0][1].steps["X"] == (pytest.approx(0.65), "µm")


def test_a_file_with_a_calibration_function_stays_integer_so_that_imagej_applies_it(
    tmp_path, convert
):
    signed = {"cf": 0, "c0": -32768.0, "c1": 1.0}
    tifffile.imwrite(tmp_path / "in.tif", STACK[0, 0, 0] + 32000, imagej=True, metadata=signed)
    with tifffile.TiffFile(convert("in.tif")) as tiff:
        assert tiff.pages[0].dtype == np.uint16
        assert signed.items() <= tiff.imagej_metadata.items()


def foreign_store(path, image, names):
    group = zarr.create_group(path, zarr_format=2)
    group.create_array("0", data=image)
    axes = [{"name": name, "type": "space"} for name in names]
    group.attrs["multiscales"] = [{"axes": axes, "datasets": [{"path": "0"}]}]


@pytest.mark.parametrize(("names", "order"), [("xyz", (2, 1, 0)), (["d", "row", "col"], (0, 1, 2))])
def test_ome_zarr_with_unusual_space_axes(tmp_path, convert, names, order):
    foreign_store(tmp_path / "in.zarr", STACK[0, :, 0].transpose(order), names)
    expected = prd.denoise(STACK[0, :, 0], axes="ZYX")
    np.testing.assert_array_equal(tifffile.imread(convert("in.zarr")), expected)


def test_one_image_of_a_collection(tmp_path, convert):
    foreign_store(tmp_path / "plate.zarr" / "0", GRAY, "yx")
    for result in (convert("plate.zarr/0"), convert("plate.zarr/0", "out") / "0.ome.zarr"):
        np.testing.assert_array_equal(read(result)[0][0], prd.denoise(GRAY))
