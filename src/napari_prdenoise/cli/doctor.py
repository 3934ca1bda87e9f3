"""`prdenoise doctor`."""


def doctor() -> None:
    """Print the versions, and test each processor and GPU."""
    from napari_prdenoise.workflows.doctor import examine

    for line in examine():
        print(line, flush=True)
