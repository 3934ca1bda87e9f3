"""Recognises the noise that a model was tuned on, and filters what has a known structure."""
