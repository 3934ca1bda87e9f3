"""Inputs are never replaced, and an output is whole and from one source or does not appear."""

import errno
import os
import shutil
import struct
import time
import zlib

import numpy as np
import PIL.Image
import pytest
import tifffile
import zarr
from scenery import TINY, humming, noisy_blobs

import napari_prdenoise as prd
from napari_prdenoise.arrays import regions
from napari_prdenoise.io import atomic
from napari_prdenoise.jobs import drain
from napari_prdenoise.settings import Settings
from napari_prdenoise.training.finetune import finetuning
from napari_prdenoise.training.finetune.results import TuningResult
from napari_prdenoise.workflows.batch import denoise_files
from napari_prdenoise.workflows.tasks import Task

STACK = noisy_blobs((6, 40, 50), dtype=np.uint16)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def write_store(path, stack=STACK):
    group = zarr.create_group(path)
    group.create_array("0", data=stack, chunks=(1, 40, 50))
    group.attrs["multiscales"] = [{"axes": list("cyx"), "datasets": [{"path": "0"}]}]


def write_ome_set(folder, values=STACK):
    """One movie in two files."""
    links = "".join(
        f'<TiffData FirstT="{t}" IFD="0"><UUID FileName="t{t}.ome.tif">urn:{t}</UUID></TiffData>'
        for t in range(2)
    )
    folder.mkdir(exist_ok=True)
    for t in range(2):
        xml = (
            f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:{t}">'
            '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint16" '
            f'SizeX="50" SizeY="40" SizeZ="1" SizeC="1" SizeT="2">{links}</Pixels></Image></OME>'
        )
        tifffile.imwrite(folder / f"t{t}.ome.tif", values[t], description=xml, metadata=None)


@pytest.mark.parametrize(
    "command",
    [
        "denoise plate.zarr/1 -o plate.zarr",
        "denoise link.zarr -o plate.zarr",
        "denoise plate.zarr -o plate.zarr/2.zarr",
        "denoise set/t0.ome.tif -o set/t1.ome.tif",
        "denoise a.tif -o same.tif",
        "measure a.tif b.tif --csv a.tif",
        "measure a.tif b.tif --csv b.tif",
        "measure a.tif --noisy b.tif --csv b.tif",
        "measure plate.zarr/1 plate.zarr/2.zarr --csv plate.zarr",
        "measure set/t0.ome.tif set/t0.ome.tif --csv set/t1.ome.tif",
        "finetune a.tif b.tif -o a.tif",
        "finetune a.tif b.tif -o b.tif",
        "finetune set set -o set/t1.ome.tif",
        "finetune a.tif b.tif --model mine.safetensors -o mine.safetensors",
    ],
)
def test_overwrite_never_touches_an_input(run, tmp_path, command):
    zarr.create_group("plate.zarr")
    write_store("plate.zarr/1")
    write_store("plate.zarr/2.zarr")
    write_ome_set(tmp_path / "set")
    tifffile.imwrite("a.tif", STACK[0])
    tifffile.imwrite("b.tif", STACK[1])
    (tmp_path / "same.tif").hardlink_to("a.tif")
    (tmp_path / "link.zarr").symlink_to("plate.zarr/1")
    (tmp_path / "mine.safetensors").write_text("weights")
    before = contents(tmp_path)
    status, text = run(*command.split(), "--overwrite")
    assert status and "an input" in text
    assert contents(tmp_path) == before


def disturbed(monkeypatch, task, action):
    """Why a task failed that `action` was taken during."""
    monkeypatch.setattr(regions, "CHUNK_PIXELS", 40 * 50)
    waiting = [action]

    def report(step):
        if waiting and step.done:
            waiting.pop()()

    return drain(denoise_files([task], Settings(context=None)), report).failed[task]


@pytest.mark.parametrize("name", ["a.tif", "zipped.tif", "a.zarr", "a.png"])
@pytest.mark.parametrize("how", ["moved", "replaced", "rewritten"])
def test_a_source_that_changes_during_the_run_gives_no_output(tmp_path, monkeypatch, name, how):
    source = tmp_path / name

    def write(stack):
        if name == "a.zarr" and source.exists():
            zarr.open_array(source / "0")[:] = stack
        elif name == "a.zarr":
            write_store(source, stack)
        elif name == "a.png":
            PIL.Image.fromarray(stack[0]).save(source)
        else:
            tifffile.imwrite(source, stack, compression="zlib" if "zip" in name else None)

    def change():
        if how != "rewritten":
            source.rename("gone")
        if how != "moved":
            write(STACK[::-1])

    write(STACK)
    assert "moved or changed" in disturbed(
        monkeypatch, Task(source, tmp_path / "out/a.tif"), change
    )
    assert names(tmp_path / "out") == []


@pytest.mark.parametrize("name", ["a.tif", "a.zarr"])
def test_an_output_folder_that_is_moved_gives_no_output(tmp_path, monkeypatch, name):
    tifffile.imwrite("in.tif", STACK)
    task = Task(tmp_path / "in.tif", tmp_path / "out" / name)
    assert "was moved" in disturbed(monkeypatch, task, lambda: (tmp_path / "out").rename("moved"))
    assert not task.output.exists() and not (tmp_path / "moved" / name).exists()


def test_a_changed_companion_is_not_already_done(run, tmp_path):
    write_ome_set(tmp_path / "set")
    write_ome_set(tmp_path / "other", STACK + 1)
    assert "1 written" in run("denoise", "set", "-o", "out")[1]
    assert "1 already done" in run("denoise", "set", "-o", "out")[1]
    os.utime("other/t1.ome.tif", (0, 0))
    (tmp_path / "other/t1.ome.tif").replace("set/t1.ome.tif")
    status, text = run("denoise", "set", "-o", "out")
    assert status == 1 and "0 already done" in text


def test_a_renamed_copy_of_an_ome_tiff_is_no_companion(run, tmp_path):
    write_ome_set(tmp_path / "in")
    shutil.copy("in/t0.ome.tif", "in/copy.ome.tif")
    assert run("denoise", "in", "-o", "out")[0] == 0
    assert names(tmp_path / "out") == ["copy.ome.tif", "t0.ome.tif"]


def test_no_bad_entry_stops_a_folder_or_passes_for_a_success(run, tmp_path):
    folder = tmp_path / "in"
    for name in ("in", "elsewhere"):
        (tmp_path / name).mkdir()
        tifffile.imwrite(tmp_path / name / "z.tif", STACK[0])
    (folder / "linked").symlink_to("../elsewhere")
    (folder / "notes.pdf").write_text("notes")
    links = {"dangling.tif": "nowhere", "dangling": "nowhere", "loop.tif": "loop.tif", "up": ".."}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    for name in ("scan.czi", "empty.tif", "empty.png"):
        (folder / name).touch()
    os.mkfifo(folder / "pipe.png")
    zarr.create_array(
        folder / "huge.zarr", shape=(10**6, 10**5, 10**5), chunks=(1, 512, 512), dtype="u1"
    )
    PIL.Image.fromarray(STACK[0]).save(folder / "huge.png")
    png = bytearray((folder / "huge.png").read_bytes())
    png[16:24] = struct.pack(">II", 10**6, 10**6)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (folder / "huge.png").write_bytes(png)

    status, text = run("denoise", folder, "-o", "out")
    assert status == 1 and "2 written, 0 already done, 10 failed" in text
    assert "Skipped" in text.strip().splitlines()[0] and text.count("Skipped") == 1
    assert names(tmp_path / "out") == ["linked", "z.tif"]


def test_a_plate_that_lacks_a_well_is_refused(run):
    wells = [{"path": "A/1"}, {"path": "A/2"}]
    zarr.create_group("plate.zarr", attributes={"plate": {"wells": wells}}).create_group("A")
    write_store("plate.zarr/A/1")
    status, text = run("denoise", "plate.zarr", "-o", "out.zarr")
    assert status == 1 and "A/2 is missing" in text


def test_a_disk_that_fills_under_a_store_leaves_no_draft(run, tmp_path, monkeypatch):
    tifffile.imwrite("in.tif", np.tile(STACK, (8, 1, 1)))
    store = zarr.storage.LocalStore.set

    async def fill(self, key, value):
        if key.startswith("0/c/3/"):
            raise OSError(errno.ENOSPC, "No space left on device")
        await store(self, key, value)

    monkeypatch.setattr(zarr.storage.LocalStore, "set", fill)
    assert "No space left" in run("denoise", "in.tif", "-o", "out/a.zarr", "--model", TINY)[1]
    time.sleep(0.3)  # For any write that is still under way.
    assert names(tmp_path / "out") == []


def test_resuming_a_killed_overwrite_without_the_flag_clears_its_draft(run, tmp_path, monkeypatch):
    tifffile.imwrite("in.tif", STACK)
    run("denoise", "in.tif", "-o", "out/a.zarr")
    with monkeypatch.context() as killed:
        killed.setattr(atomic, "_discard", lambda *_: None)
        killed.setattr(atomic.os, "getpid", lambda: 2**22 + 1)
        with pytest.raises(SystemExit), atomic.atomic_path(tmp_path / "out/a.zarr", overwrite=True):
            raise SystemExit
    assert len(names(tmp_path / "out")) == 2
    assert "1 already done" in run("denoise", "in.tif", "-o", "out/a.zarr")[1]
    assert names(tmp_path / "out") == ["a.zarr"]


@pytest.mark.parametrize(
    ("options", "result"), [([], "a.tif"), (["--format", "ome.zarr"], "a.ome.zarr")]
)
def test_results_beside_their_sources_are_not_denoised_again(run, tmp_path, options, result):
    PIL.Image.fromarray(STACK[0]).save("a.png")
    assert "1 written" in run("denoise", ".", "-o", ".", *options)[1]
    assert "0 written, 1 already done, 0 failed" in run("denoise", ".", "-o", ".", *options)[1]
    assert names(tmp_path) == sorted(["a.png", result])


@pytest.fixture
def tuning(tmp_path, monkeypatch):
    """Stands in for training. What is put in the list happens meanwhile."""
    for name, image in zip(("a.tif", "b.tif"), humming(), strict=True):
        tifffile.imwrite(name, image)
    meanwhile = []

    def tune(*_):
        yield from ()
        meanwhile.pop()()
        return TuningResult(prd.load_model("fusion-paper"), improved=True)

    monkeypatch.setattr(finetuning, "tune", tune)
    return meanwhile


@pytest.mark.parametrize("options", [[], ["-o", "a.tif/m.safetensors"], ["-o", ".", "--overwrite"]])
def test_a_model_that_could_not_be_saved_is_refused_before_training(
    run, tuning, monkeypatch, options
):
    monkeypatch.setenv("PRDENOISE_MODELS", "a.tif/models")
    tuning.append(lambda: pytest.fail("It was trained."))
    status, text = run("finetune", "a.tif", "b.tif", *options)
    assert status == 2 and "Choose another" in text


def block(folder):
    shutil.rmtree(folder)
    folder.touch()


def test_a_model_whose_output_fails_later_is_among_the_users(run, tuning, tmp_path):
    tuning.append(lambda: block(tmp_path / "out"))
    status, text = run("finetune", "a.tif", "b.tif", "-o", "out/m.safetensors")
    assert status == 2 and '--model "m"' in text
    assert len(prd.load_model("m").variants) == 2


def test_a_model_whose_folder_fails_later_is_saved_elsewhere(
    run, tuning, models_folder, spare_folder
):
    tuning.append(lambda: block(models_folder))
    status, text = run("finetune", "a.tif", "b.tif")
    assert status == 2 and f"written to {spare_folder / 'a.safetensors'}" in text
    assert len(prd.load_model(spare_folder / "a.safetensors").variants) == 2
