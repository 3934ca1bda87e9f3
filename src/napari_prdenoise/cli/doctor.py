"""`prdenoise doctor`."""


def doctor() -> None:
    """Print the versions and the devices here, with each one's agreement and speed."""
    from napari_prdenoise.workflows.doctor import examine

    for line in examine():
        print(line, flush=True)
