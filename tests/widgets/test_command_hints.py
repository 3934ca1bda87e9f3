import tifffile
from scenery import humming


def test_no_summary_of_a_command_is_cut_short(run):
    assert "..." not in run("--help")[1].partition("Commands:")[2]


def test_advice_to_fine_tune_names_the_command(run, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", humming((64, 64))[0].astype("f4"))
    assert "prdenoise finetune" in run("denoise", tmp_path / "a.tif", "-o", tmp_path / "b.tif")[1]
