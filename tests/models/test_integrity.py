from pathlib import Path

import pytest

import napari_prdenoise as prd

OLD_FILES = [Path(__file__).parents[1] / f"version-{n}.safetensors" for n in (1, 2, 3)]


@pytest.mark.parametrize("old", OLD_FILES, ids=lambda path: path.stem)
@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("kept", [0.5, 0.9])
def test_a_file_whose_end_is_zeroed_is_refused(tmp_path, old, saved_again, kept):
    path = tmp_path / "a.safetensors"
    prd.load_model(old).save(path)
    contents = (path if saved_again else old).read_bytes()
    path.write_bytes(contents[: int(kept * len(contents))].ljust(len(contents), b"\0"))
    with pytest.raises(ValueError, match="damaged"):
        prd.load_model(path)


def test_one_changed_bit_in_a_new_file_is_refused(tmp_path):
    path = tmp_path / "a.safetensors"
    prd.load_model(OLD_FILES[0]).save(path)
    contents = bytearray(path.read_bytes())
    contents[-100] ^= 1
    path.write_bytes(contents)
    with pytest.raises(ValueError, match="damaged"):
        prd.load_model(path)
