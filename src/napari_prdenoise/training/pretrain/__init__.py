"""Trains the bundled models."""
