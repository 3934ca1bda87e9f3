"""Makes noisy and clean training images."""
