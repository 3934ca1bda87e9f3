"""What shows the noise of images that have no reference."""
