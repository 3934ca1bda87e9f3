import numpy as np
import pytest
import tifffile
from scenery import blobs, humming, known_shortfall, noise, noisy_blobs, noisy_photo, photo, rms
from scipy.ndimage import gaussian_filter1d

import napari_prdenoise as prd
from napari_prdenoise.arrays import ImagePair
from napari_prdenoise.inference.series.neighbours import Series
from napari_prdenoise.jobs import drain
from napari_prdenoise.models import catalogue
from napari_prdenoise.training.finetune import finetuning
from napari_prdenoise.training.finetune.matching import match_pair

pytestmark = pytest.mark.usefixtures("steps_as_seconds")


def test_unfamiliar_noise_is_learned_in_the_noisy_images_units():
    noisy, clean = humming()
    reference = (40 * np.roll(clean, (2, -3), (0, 1)) + 900).astype(np.uint16)
    model = prd.finetune(noisy, reference, seconds=80)
    test, truth = humming(seed=15)
    result = prd.denoise(test, model)
    assert rms(result - truth) < 0.7 * rms(prd.denoise(test) - truth)
    assert result.mean() == pytest.approx(test.mean())
    assert "Held-out PSNR: noisy" in model.report


@pytest.mark.parametrize("base", ["feature-space", "fusion-paper"])
@pytest.mark.numerical
def test_the_papers_models_are_tuned_too(base):
    model = prd.finetune(*humming(), base, seconds=50)
    test, truth = humming(seed=15)
    result = prd.denoise(300 * test + 5000, model.name) / 300 - 5000 / 300
    assert rms(result - truth) < 0.7 * rms(prd.denoise(test, base) - truth)
    assert [variant.sigmas for variant in model.variants] == [
        (15, 25 if base == "feature-space" else 50)
    ]


@pytest.mark.numerical
def test_a_model_that_was_tuned_on_a_stack_also_takes_single_planes():
    def movie(seed):
        hum = [humming(seed=seed + i)[0] - blobs((128, 128), seed + i) for i in range(3)]
        return blobs((128, 128), seed) + hum, np.stack([blobs((128, 128), seed)] * 3)

    model = prd.finetune(*movie(0), axes="TYX", seconds=60)
    assert [variant.label for variant in model.variants] == ["gray"]
    test, truth = movie(15)
    for axes in ("TYX", None):
        tuned, base = (prd.denoise(test, m, axes=axes) for m in (model, "fusion"))
        assert rms(tuned - truth) < 0.8 * rms(base - truth)


@pytest.mark.parametrize("reference", ["next frame", "mean of the frames", "another movie"])
def test_neighbours_are_left_out_if_the_reference_was_made_from_them(reference):
    movie = blobs((96, 96)) + noise((10, 96, 96), 15)
    clean = {
        "next frame": movie[1:6],
        "mean of the frames": movie[:5].mean(0) + 0 * movie[:5],
        "another movie": movie[5:],
    }[reference]
    series = Series(0, prd.load_model("fusion").variants[0].spec.neighbourhood)
    patches, note = drain(match_pair(ImagePair.of(movie[:5], clean, "TYX"), "Pair", 5, series))
    independent = reference == "another movie"
    assert {patch.counts.sum() for patch in patches} == {4 if independent else 0}
    assert ("not used" in note) != independent


@pytest.mark.numerical
def test_a_second_noisy_frame_is_a_reference(request):
    clean = blobs((4, 128, 128))
    first, second, test = (
        clean + gaussian_filter1d(noise(clean.shape, 70, seed), 6) for seed in range(3)
    )
    model = prd.finetune(first, second, seconds=100)
    error, untuned = (rms(prd.denoise(test, each) - clean) for each in (model, "fusion"))
    assert error < min(6.8, 0.85 * untuned)
    known_shortfall(request, True, "0.82 of the base's error, for 0.8")
    assert error < 0.8 * untuned


def test_tuned_models_are_saved_never_over_another_and_leave_the_base_alone(models_folder):
    before = prd.denoise(noisy_blobs())
    first, second = (prd.finetune(*humming(seed=s), seconds=25, name="a/b") for s in (0, 1))
    assert (first.name, second.name) == ("a_b", "a_b (2)")
    assert sorted(catalogue.saved_models()) == ["a_b", "a_b (2)"]
    assert len(list(models_folder.iterdir())) == 2
    np.testing.assert_array_equal(
        prd.denoise(noisy_blobs(), "a_b"), prd.denoise(noisy_blobs(), first)
    )
    np.testing.assert_array_equal(prd.denoise(noisy_blobs()), before)
    assert prd.load_model("a_b").variants[0].provenance["started_from"]["recipe"] == "fusion-gray"


def test_a_model_that_cannot_be_saved_is_still_returned(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PRDENOISE_MODELS", str(tmp_path / "file" / "models"))
    with pytest.warns(UserWarning, match="not saved"):
        assert prd.finetune(*humming(), seconds=25).name == "fusion tuned"


def sparse():
    clean = np.zeros((160, 160))
    clean[50:110, 40:100] = blobs((60, 60))
    return clean + noise(clean.shape, 10), clean


def holed():
    noisy, clean = noisy_blobs(), blobs()
    noisy[20:30], clean[:, 50:55], clean[3, 3] = np.nan, np.nan, np.inf
    return noisy, clean


@pytest.mark.parametrize(
    "pair",
    [
        (noisy_blobs((64, 64)), blobs((64, 64))),
        (noisy_blobs((13, 70, 81)), blobs((13, 70, 81))),
        ([noisy_photo(), noisy_blobs()], [photo(), blobs()]),
        (noisy_photo(), photo()),
        sparse(),
        holed(),
    ],
    ids=["64", "13 planes", "mixed", "rgb", "empty background", "nan"],
)
def test_awkward_pairs_train_and_the_base_is_kept_unless_beaten(pair, monkeypatch, models_folder):
    monkeypatch.setattr(finetuning, "MARGIN", 20)
    with pytest.warns(UserWarning, match=r"tuned \d+\.\d+ dB.\nThe base model is kept"):
        model = prd.finetune(*pair, seconds=4)
    assert model.variants == prd.load_model("fusion").variants
    assert not list(models_folder.iterdir())


def test_bad_requests_are_refused():
    with pytest.raises(ValueError, match="one clean image for each"):
        prd.finetune([blobs()] * 2, [blobs()])
    with pytest.raises(ValueError, match="positive number"):
        prd.finetune(*humming(), seconds=0)


def test_the_command_pairs_folders_by_name(run, tmp_path):
    folders = tmp_path / "noisy", tmp_path / "clean"
    for folder in folders:
        folder.mkdir()
    for seed, name in enumerate("abc"):
        for folder, image, suffix in zip(folders, humming(seed=seed), ("tif", "tiff"), strict=True):
            tifffile.imwrite(folder / f"{name}.{suffix}", image)
    status, text = run("finetune", *folders, "--seconds", 25, "-o", tmp_path / "hum.safetensors")
    assert (
        status == 0
        and '--model "hum"' in text
        and "b.tif: the reference was already aligned" in text
    )
    assert (
        prd.load_model("hum").variants[0].fingerprint
        == prd.load_model(tmp_path / "hum.safetensors").variants[0].fingerprint
    )

    (folders[1] / "b.tiff").rename(folders[1] / "d.tiff")
    status, text = run("finetune", *folders)
    assert status == 2 and "b.tif" in text and "d.tiff" in text
