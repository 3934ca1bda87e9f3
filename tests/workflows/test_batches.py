import errno
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import dask
import numpy as np
import PIL.Image
import pytest
import tifffile
import zarr
from scenery import TINY_DEFAULT, agreement, noisy_blobs, noisy_photo

import napari_prdenoise as prd
from napari_prdenoise.arrays import regions
from napari_prdenoise.io.formats import open_images
from napari_prdenoise.io.tiff import writer
from napari_prdenoise.jobs import drain
from napari_prdenoise.settings import Settings
from napari_prdenoise.workflows import batch
from napari_prdenoise.workflows.batch import denoise_files
from napari_prdenoise.workflows.cluster import connect
from napari_prdenoise.workflows.tasks import Task

STACK = noisy_blobs((6, 40, 50), dtype=np.uint16)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in" / "day 2").mkdir(parents=True)
    tifffile.imwrite(tmp_path / "in" / "Zellkern é.TIF", STACK)
    tifffile.imwrite(tmp_path / "in" / "day 2" / "[red]=1+1.tif", STACK[0])
    PIL.Image.fromarray(STACK[1]).save(tmp_path / "in" / "gray.png")
    PIL.Image.fromarray(noisy_photo()).save(tmp_path / "in" / "photo.JPG")
    return tmp_path / "in"


def listing(folder):
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


OUTPUTS = ["Zellkern é.TIF", "day 2/[red]=1+1.tif", "gray.tif", "photo.JPG"]


def test_beside_a_gpu_the_next_file_is_planned_ahead(run, folder, tmp_path, monkeypatch):
    (folder / "broken.tif").write_text("no image")
    plan, threads = batch.plan_image, []

    def spied(*arguments):
        threads.append(threading.current_thread().name)
        return plan(*arguments)

    run("denoise", folder, "-o", tmp_path / "in turn", "--model", TINY_DEFAULT)
    monkeypatch.setattr(batch, "PLANNED_AHEAD", {"cpu"})
    monkeypatch.setattr(batch, "plan_image", spied)
    printed = run("denoise", folder, "-o", tmp_path / "ahead", "--model", TINY_DEFAULT)[1]
    assert "4 written, 0 already done, 1 failed" in printed and "broken.tif" in printed
    assert len(threads) == 4 and sum("ahead" in name for name in threads) == 3
    for name in OUTPUTS:
        first, second = (prd.read_images(tmp_path / x / name)[0] for x in ("in turn", "ahead"))
        np.testing.assert_array_equal(first.data, second.data)


def test_a_folder_is_mirrored_and_bad_files_are_listed(run, folder, tmp_path):
    (folder / "notes.txt").write_text("notes")
    (folder / "[bold]cut.tif").write_bytes((folder / "Zellkern é.TIF").read_bytes()[:9000])
    status, text = run("denoise", folder, "-o", tmp_path / "out")
    assert status == 1
    assert "notes.txt" in text and "[bold]cut.tif cannot be read" in text
    assert "4 written, 0 already done, 1 failed" in text
    assert listing(tmp_path / "out") == OUTPUTS
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out/gray.tif"), prd.denoise(STACK[1]))


@pytest.mark.parametrize(
    "options",
    [{}, {"imagej": True}, {"ome": True}, {"compression": "zlib"}, {"metadata": None}],
    ids=str,
)
@pytest.mark.parametrize("kept", [0, 0.001, 0.3, 0.6, 0.9])
def test_a_truncated_tiff_is_never_taken_for_a_shorter_one(run, tmp_path, options, kept):
    source = tmp_path / "in.tif"
    tifffile.imwrite(source, STACK, **options)
    source.write_bytes(source.read_bytes()[: int(kept * source.stat().st_size)])
    status, text = run("denoise", source, "-o", tmp_path / "out.tif")
    assert status == 1 and "cannot be read" in text
    assert listing(tmp_path) == ["in.tif"]


@pytest.mark.parametrize("name", ["gray.png", "photo.JPG"])
def test_a_truncated_picture_is_refused(run, folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:1500])
    status, text = run("denoise", folder / name, "-o", folder / "out.tif")
    assert status == 1 and "cannot be read" in text


def test_running_again_resumes(run, folder):
    output = folder / "denoised"
    run("denoise", folder, "-o", output)
    (output / "gray.tif").unlink()
    status, text = run("denoise", folder, "-o", output)
    assert status == 0 and "1 written, 3 already done" in text
    assert listing(output) == OUTPUTS


def test_other_settings_or_a_changed_source_do_not_pass_for_done(run, folder, tmp_path):
    run("denoise", folder, "-o", tmp_path / "out")
    assert "4 failed" in run("denoise", folder, "-o", tmp_path / "out", "--strength", 0.5)[1]
    tifffile.imwrite(folder / "Zellkern é.TIF", STACK + 1)
    assert "3 already done, 1 failed" in run("denoise", folder, "-o", tmp_path / "out")[1]


def test_names_that_would_collide_are_kept_apart(run, folder, tmp_path):
    tifffile.imwrite(folder / "gray.tif", STACK[2])
    assert run("denoise", folder, "-o", tmp_path / "out")[0] == 0
    assert {"gray.tif", "gray.png.tif"} < set(listing(tmp_path / "out"))


def test_an_input_is_never_overwritten(run, folder):
    before = (folder / "photo.JPG").read_bytes()
    status, text = run("denoise", folder, "-o", folder, "--overwrite")
    assert status == 1 and "is an input" in text
    assert (folder / "photo.JPG").read_bytes() == before


def test_a_store_that_has_changed_is_not_done(run, tmp_path):
    store = zarr.create_array(tmp_path / "in.zarr", data=STACK, chunks=(1, 40, 50))
    command = "denoise", tmp_path / "in.zarr", "-o", tmp_path / "out.tif"
    assert run(*command)[0] == run(*command)[0] == 0
    store[0] = 7
    assert "already exists" in run(*command)[1]


def test_an_ome_tiff_in_several_files_is_written_once_and_only_whole(run, tmp_path):
    links = "".join(
        f'<TiffData FirstT="{t}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="t{t}.ome.tif">urn:uuid:{t}</UUID></TiffData>'
        for t in range(3)
    )
    (tmp_path / "in").mkdir()
    for t in range(3):
        xml = (
            f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{t}">'
            '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint16" '
            f'SizeX="50" SizeY="40" SizeZ="1" SizeC="1" SizeT="3">{links}</Pixels></Image></OME>'
        )
        tifffile.imwrite(tmp_path / f"in/t{t}.ome.tif", STACK[t], description=xml, metadata=None)
    assert run("denoise", tmp_path / "in", "-o", tmp_path / "out")[0] == 0
    assert listing(tmp_path / "out") == ["t0.ome.tif"]
    result = tifffile.imread(tmp_path / "out/t0.ome.tif")
    np.testing.assert_array_equal(result, prd.denoise(STACK[:3], axes="TYX"))
    (tmp_path / "in/t1.ome.tif").unlink()
    assert "missing" in run("denoise", tmp_path / "in/t0.ome.tif", "-o", tmp_path / "a.tif")[1]


def test_positions_in_files_of_their_own_keep_their_own_pixels_and_metadata(tmp_path):
    images = "".join(
        f'<Image ID="Image:{i}" Name="p{i}"><Pixels ID="Pixels:{i}" DimensionOrder="XYZCT" '
        'Type="uint16" SizeX="50" SizeY="40" SizeZ="1" SizeC="1" SizeT="1"><TiffData IFD="0" '
        f'PlaneCount="1"><UUID FileName="p{i}.ome.tif">urn:uuid:{i}</UUID></TiffData>'
        "</Pixels></Image>"
        for i in range(2)
    )
    for i in range(2):
        xml = (
            f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{i}">'
            f"{images}</OME>"
        )
        tifffile.imwrite(tmp_path / f"p{i}.ome.tif", STACK[i], description=xml, metadata=None)
    positions = open_images(tmp_path / "p0.ome.tif")
    np.testing.assert_array_equal([np.asarray(data) for data, _ in positions], STACK[:2])
    (tmp_path / "p0.ome.tif").unlink()
    [(_, header)] = open_images(tmp_path / "p1.ome.tif")
    assert header.name == "p1"


def test_nothing_is_overwritten_unasked(run, folder):
    output = "Zellkern é.TIF"
    before = (folder / output).read_bytes()
    assert run("denoise", folder / "gray.png", "-o", folder / output)[0] == 1
    assert (folder / output).read_bytes() == before
    assert run("denoise", folder / "gray.png", "-o", folder / output, "--overwrite")[0] == 0
    assert (folder / output).read_bytes() != before


def test_overwriting_never_removes_an_ordinary_folder(run, folder, tmp_path):
    kept = folder.rename(tmp_path / "results.zarr")
    tifffile.imwrite(tmp_path / "in.tif", STACK)
    status, text = run("denoise", tmp_path / "in.tif", "-o", kept, "--overwrite")
    assert status == 1 and "folder of other files" in text
    assert len(listing(kept)) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.tif", "-o", "out.tif"], "does not exist"),
        (["gray.png", "-o", "out.bmp"], "neither a folder nor named"),
        ([".", "-o", "out.tif"], "Name a folder"),
        (["Zellkern é.TIF", "-o", "out.png"], "only one plane"),
        (["gray.png", "-o", "out.jpg"], "cannot hold uint16"),
        (["gray.png", "-o", "out.tif", "--model", "fuson"], "no model"),
        (["gray.png", "-o", "out.tif", "--axes", "ZYX"], "do not fit"),
        (["photo.JPG", "-o", "out.tif", "--axes", "XYC"], "reverse of Fiji's"),
    ],
)
def test_bad_requests_write_nothing(run, folder, monkeypatch, arguments, message):
    monkeypatch.chdir(folder)
    before = sorted(folder.rglob("*"))
    status, text = run("denoise", *arguments)
    assert status and message in text and "Traceback" not in text
    assert sorted(folder.rglob("*")) == before


def test_a_full_disk_leaves_nothing(run, folder, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(writer, "_write", fail)
    status, text = run("denoise", folder / "gray.png", "-o", tmp_path / "out" / "a.tif")
    assert status == 1 and "No space left" in text
    assert not list((tmp_path / "out").iterdir())


def test_a_kill_leaves_no_partial_file_and_the_next_run_cleans_up(run, tmp_path):
    source, output = tmp_path / "in.tif", tmp_path / "out" / "a.tif"
    tifffile.imwrite(source, np.tile(STACK, (10, 12, 10)))
    command = [
        "-c",
        "from napari_prdenoise.cli import main; main()",
        "denoise",
        source,
        "-o",
        output,
    ]
    with subprocess.Popen([sys.executable, *command]) as process:
        while process.poll() is None and not list(tmp_path.glob("out/*/*/a.tif")):
            time.sleep(0.01)
        process.kill()
    assert not output.exists()
    tifffile.imwrite(source, STACK)
    assert run("denoise", source, "-o", output)[0] == 0
    assert list(output.parent.iterdir()) == [output]


@pytest.fixture
def cluster():
    """A client, and the processes of two workers that no nanny brings back once they are lost."""
    from distributed import Client, LocalCluster

    # The memory manager would drop an idle worker's copy of the model, which is then loaded again.
    with (
        dask.config.set({"distributed.scheduler.active-memory-manager.start": False}),
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as local,
        Client(local) as client,
        ExitStack() as stack,
    ):
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address]
        command += ["--host=127.0.0.1", "--nthreads=1", "--no-nanny", "--no-dashboard"]
        workers = [stack.enter_context(subprocess.Popen(command)) for _ in range(2)]
        for worker in workers:
            stack.callback(worker.kill)
        client.wait_for_workers(2, timeout=120)
        yield client, workers


def test_a_cluster_that_loses_a_worker_gives_the_same_result(tmp_path, monkeypatch, cluster):
    monkeypatch.setattr(regions, "CHUNK_PIXELS", 128 * 60)
    monkeypatch.setattr(regions, "BAND", 128)
    stack = noisy_blobs((24, 432, 60), dtype=np.uint16)
    task = Task(tmp_path / "in.tif", tmp_path / "out.tif")
    tifffile.imwrite(task.source, stack, compression="zlib")

    def prepared_networks():
        from napari_prdenoise.inference.backends import runner

        return len(runner._prepared)

    (client, workers), steps, loaded = cluster, [], []

    def report(step):
        steps.extend([step] if step.done else [])
        if len(steps) == 5 and not loaded:
            loaded.extend(client.run(prepared_networks).values())
            workers[0].kill()

    with connect(client.scheduler.address) as stream:
        settings = Settings(axes="TYX", context="T")
        outcome = drain(denoise_files([task], settings, stream=stream), report)
    assert not outcome.failed
    assert len(steps) == 12
    assert max(loaded) == 1
    assert agreement(tifffile.imread(task.output), prd.denoise(stack, axes="TYX", context="T")) > 70
