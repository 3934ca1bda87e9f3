"""A paragraph for a paper's methods section, from a result's record."""

from typing import Any

from napari_prdenoise.models.catalogue import architectures
from napari_prdenoise.models.papers import papers_behind
from napari_prdenoise.workflows.denoise import SPIKE_COUNT

# The entries of a record that are listed as they are, and the words for them.
SETTINGS = {
    "variant": "network",
    "weights": "weights",
    "strength": "strength",
    "axes": "axes",
    "dtype": "output type",
    "device": "device",
}


def _noise(record: dict[str, Any]) -> str:
    levels = ", ".join(f"{sigma:g}" for sigma in record["noise"])
    how = "set by the user to" if record["noise_source"] == "given" else "measured in the image as"
    each = ", for each channel in turn" * (len(record["noise"]) > 1)
    return f"The noise was {how} {levels} (RMS, in the image's units{each})."


def _spikes(record: dict[str, Any]) -> str:
    verb = "replaced" if record["spikes"] == "remove" else "kept"
    count = f" ({record[SPIKE_COUNT]:,} found)" if SPIKE_COUNT in record else ""
    return f"Hot and dead pixels were {verb}{count}."


def methods_text(record: dict[str, Any]) -> str:
    """Nothing if the record is not a result's. One from an earlier version may say less."""
    if not {"software", "model"} <= record.keys():
        return ""
    papers = papers_behind(architectures(record["model"]))
    basis = "".join(f", a neural network based on {paper.short}" for paper in papers)
    settings = "; ".join(f"{word} {record[key]}" for key, word in SETTINGS.items() if key in record)
    sentences = [
        f'Images were denoised with {record["software"]} and the model "{record["model"]}"{basis}.',
        _noise(record) if "noise_source" in record else "",
        f"The model used {record['neighbours']}." if record.get("neighbours") else "",
        _spikes(record) if "spikes" in record else "",
        f"Settings: {settings}.",
        *(f"Reference: {paper.reference} doi:{paper.doi}." for paper in papers),
    ]
    return " ".join(filter(None, sentences))
