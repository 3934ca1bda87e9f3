"""A folder with a file for each frame."""

from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import tifffile
from copies import read
from scenery import TINY, noisy_blobs

import napari_prdenoise as prd
from napari_prdenoise.workflows.sequences import find_movies
from napari_prdenoise.workflows.tasks import list_tasks, movie_hint

MOVIE = noisy_blobs((12, 24, 32), dtype=np.uint16)


@pytest.fixture
def frames(tmp_path):
    (tmp_path / "in").mkdir()
    for t, frame in enumerate(MOVIE):
        tifffile.imwrite(tmp_path / f"in/cell_{t}.tif", frame, imagej=True, resolution=(4, 4))
    return tmp_path / "in"


def test_numbered_files_are_denoised_as_one_movie_and_resumed(frames, tmp_path, run):
    tifffile.imwrite(frames / "overview.tif", MOVIE[0, :20])
    command = "denoise", frames, "-o", tmp_path / "out", "--movie"
    status, text = run(*command)
    assert status == 0 and "12 files were joined along T" in text and "look like" not in text
    assert sorted(p.name for p in (tmp_path / "out").iterdir()) == ["cell.ome.tif", "overview.tif"]
    [(result, header)] = read(tmp_path / "out/cell.ome.tif")
    assert (header.axes, header.steps["X"].size) == ("TYX", 0.25)
    np.testing.assert_array_equal(result, prd.denoise(MOVIE, axes="TYX"))
    assert "2 already done" in run(*command)[1]
    tifffile.imwrite(frames / "cell_7.tif", MOVIE[0])
    assert "1 already done, 1 failed" in run(*command)[1]


def test_a_movie_goes_into_one_file_and_a_gap_is_told(frames, run):
    (frames / "cell_3.tif").unlink()
    status, text = run("denoise", frames, "-o", frames / "all.tif", "--movie", "--strength", 0)
    assert status == 0 and "numbering skips 1" in text
    np.testing.assert_array_equal(tifffile.imread(frames / "all.tif"), np.delete(MOVIE, 3, 0))
    again = run("denoise", frames, "-o", frames / "all.tif", "--movie", "--strength", 0)
    assert "1 already done" in again[1]


def test_no_frame_is_replaced(frames, run):
    before = (frames / "cell_5.tif").read_bytes()
    for inputs in ([frames], sorted(frames.iterdir())):
        status, text = run(
            "denoise", *inputs, "-o", frames / "cell_5.tif", "--movie", "--overwrite"
        )
        assert status == 1 and "is an input" in text
        assert (frames / "cell_5.tif").read_bytes() == before


def test_a_frame_that_does_not_match_is_named(frames, tmp_path, run):
    tifffile.imwrite(frames / "cell_4.tif", MOVIE[0, :20])
    status, text = run("denoise", frames, "-o", tmp_path / "a.tif", "--movie")
    assert status == 1 and "cell_4.tif holds 20 (Y) x 32 (X) of uint16" in text
    assert not (tmp_path / "a.tif").exists()


def test_the_user_is_told_when_files_look_like_a_movie(frames, tmp_path, run):
    text = run("denoise", frames, "-o", tmp_path / "out", "--model", TINY)[1]
    assert "cell_11.tif look like one movie" in text and "--movie" in text and "12 written" in text
    for path in frames.iterdir():
        tifffile.imwrite(path, MOVIE, metadata={"axes": "TYX"})
    assert not movie_hint(list_tasks([frames], tmp_path / "out", None)[0])


def test_a_folder_without_numbered_files_is_no_movie(tmp_path, run):
    tifffile.imwrite(tmp_path / "a.tif", MOVIE)
    status, text = run("denoise", tmp_path, "-o", tmp_path / "out", "--movie")
    assert status == 2 and "Leave out the movie option" in text


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("run/10.png run/9.png", {"run": "T run/9.png run/10.png"}),
        ("a1.nd2 a2.nd2 b1.nd2", {"a": "T a1.nd2 a2.nd2"}),
        ("d3_z1.ome.tif d3_z2.ome.tif", {"d3": "Z d3_z1.ome.tif d3_z2.ome.tif"}),
        ("a_ch1.tif a_ch2.tif", {}),
        ("a_1_907ms.tif a_2_33ms.tif", {"a_907ms": "T a_1_907ms.tif a_2_33ms.tif"}),
        (
            "a_t1_w1.tif a_t1_w2.tif a_t2_w1.tif a_t2_w2.tif",
            {f"a_w{w}": f"T a_t1_w{w}.tif a_t2_w{w}.tif" for w in (1, 2)},
        ),
        (
            "z1_t1.tif z1_t2.tif z2_t1.tif z2_t2.tif",
            {f"z{z}": f"T z{z}_t1.tif z{z}_t2.tif" for z in (1, 2)},
        ),
    ],
)
def test_which_number_counts_the_frames(names, expected):
    movies = find_movies(map(Path, names.split()))
    assert {m.name: " ".join([m.letter, *map(Path.as_posix, m.frames)]) for m in movies} == expected


@pytest.mark.parametrize(
    ("names", "message"),
    [("1_1.tif 1_2.tif 2_1.tif 2_2.tif", "unclear"), ("a1.tif a01.tif a2.tif", "same number")],
)
def test_an_unclear_order_is_refused(names, message):
    with pytest.raises(ValueError, match=message):
        find_movies(map(Path, names.split()))


def test_python_reads_pictures_as_a_lazy_movie(tmp_path):
    for t, frame in enumerate(MOVIE):
        PIL.Image.fromarray(frame).save(tmp_path / f"f{t:03}.png")
    [image] = prd.read_images(tmp_path, movie=True)
    assert image.axes == "TYX"
    np.testing.assert_array_equal(image.data[7, ::2, 3:].compute(), MOVIE[7, ::2, 3:])
    np.testing.assert_array_equal(prd.read_images(tmp_path / "f002.png")[0].data, MOVIE[2])
    result = prd.denoise(image.data, axes=image.axes)
    np.testing.assert_allclose(result, prd.denoise(MOVIE, axes="TYX"), atol=0.01)
    with pytest.raises(ValueError, match="movie=True"):
        prd.read_images(tmp_path)


def test_files_with_several_frames_each_follow_one_another(tmp_path):
    movie = MOVIE.reshape(6, 2, 24, 32)
    for i, part in enumerate(np.split(movie, [2, 5])):
        tifffile.imwrite(tmp_path / f"part{i}.tif", part, imagej=True, metadata={"axes": "TCYX"})
    [image] = prd.read_images(tmp_path, movie=True)
    assert image.axes == "TCYX"
    np.testing.assert_array_equal(image.data, movie)
