"""Runs networks on the processor and on GPUs."""
