"""Adapts a model to the user's images."""
