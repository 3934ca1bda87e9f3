"""Files that go through the readers and writers with no network, which would take too long."""

import numpy as np

from napari_prdenoise.io.formats import open_images
from napari_prdenoise.jobs import drain
from napari_prdenoise.workflows.save import Output, save


def read(path):
    images = open_images(path)
    return [(np.asarray(data), header) for data, header in images]


def copy(source, output):
    images = open_images(source)
    drain(save(output, [Output.of(image, None, {"model": "none"}) for image in images]))
    return output


def texts(ome):
    """The texts that are attached to an OME document, by their names."""
    return {note.description: note.value for note in ome.structured_annotations.comment_annotations}
