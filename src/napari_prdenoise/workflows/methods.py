"""A paragraph for a paper's methods section, from a result's record."""

from typing import Any

from napari_prdenoise.models.catalogue import architectures
from napari_prdenoise.workflows.denoise import SPIKE_COUNT

# By how the name of an architecture starts: its paper as it is cited in the text, and in full.
PAPERS = {
    "fusion": (
        "Wang, Hu and Guan (2024)",
        "Wang T, Hu Z, Guan Y (2024). An efficient lightweight network for image denoising using "
        "progressive residual and convolutional attention feature fusion. Scientific Reports. "
        "doi:10.1038/s41598-024-60139-x.",
    ),
    "feature-space": (
        "Aghajarian, McInroy and Muknahallipatna (2020)",
        "Aghajarian M, McInroy JE, Muknahallipatna S (2020). Deep learning algorithm for Gaussian "
        "noise removal from images. Journal of Electronic Imaging 29(4), 043005. "
        "doi:10.1117/1.JEI.29.4.043005.",
    ),
}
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
    networks = architectures(record["model"])
    papers = [x for start, x in PAPERS.items() if any(n.startswith(start) for n in networks)]
    basis = "".join(f", a neural network based on {short}" for short, _ in papers)
    settings = "; ".join(f"{word} {record[key]}" for key, word in SETTINGS.items() if key in record)
    sentences = [
        f'Images were denoised with {record["software"]} and the model "{record["model"]}"{basis}.',
        _noise(record) if "noise_source" in record else "",
        f"The model used {record['neighbours']}." if record.get("neighbours") else "",
        _spikes(record) if "spikes" in record else "",
        f"Settings: {settings}.",
        *(f"Reference: {full}" for _, full in papers),
    ]
    return " ".join(filter(None, sentences))
