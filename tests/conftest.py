import itertools
import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
if "PYTEST_XDIST_WORKER" in os.environ:
    # Each worker has one core, which the programs that it starts share.
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


def pytest_addoption(parser):
    parser.addoption(
        "--first-cases",
        action="store_true",
        help="run each test with only its first parameters, except for the tests of file formats",
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("--first-cases"):
        firsts = {(item.path, item.originalname): item for item in reversed(items)}
        items[:] = [
            item
            for item in items
            if item.path.parent.name == "io" or firsts[item.path, item.originalname] is item
        ]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not (
        torch.cuda.is_available() or torch.backends.mps.is_available()
    ):
        pytest.skip("needs CUDA or Apple MPS")


@pytest.fixture(scope="session")
def data_folder():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the data sets in ../shared/data, which are not redistributed")
    return folder


@pytest.fixture(autouse=True)
def models_folder(tmp_path_factory, monkeypatch):
    """No test sees or touches the user's own models."""
    folder = tmp_path_factory.mktemp("models")
    monkeypatch.setenv("PRDENOISE_MODELS", str(folder))
    return folder


@pytest.fixture(autouse=True)
def spare_folder(tmp_path_factory, monkeypatch):
    """Nor does a model that cannot be saved go to the user's home."""
    folder = tmp_path_factory.mktemp("spare")
    monkeypatch.setattr("napari_prdenoise.workflows.finetune.spare_folders", lambda: [folder])
    return folder


@pytest.fixture
def steps_as_seconds(monkeypatch):
    """Fine-tuning's clock moves a second each step, so its tests do not depend on speed."""
    from napari_prdenoise.training import loop
    from napari_prdenoise.training.finetune import finetuning

    monkeypatch.setattr(loop, "perf_counter", lambda: 0)
    monkeypatch.setattr(finetuning, "perf_counter", itertools.count().__next__)
    monkeypatch.setattr(finetuning, "BATCH_PIXELS", dict.fromkeys(finetuning.BATCH_PIXELS, 9000))
    monkeypatch.setattr(finetuning, "WARM_UP_STEPS", 3)


@pytest.fixture
def float32(monkeypatch):
    monkeypatch.setenv("PRDENOISE_FLOAT32", "1")


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs the command in this process, and gives its exit status and what it printed."""
    from napari_prdenoise import cli

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["prdenoise", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            cli.main()
        return end.value.code, "".join(capsys.readouterr())

    return run
