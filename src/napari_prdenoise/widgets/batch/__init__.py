"""The Batch widget, which denoises a folder from file to file."""
