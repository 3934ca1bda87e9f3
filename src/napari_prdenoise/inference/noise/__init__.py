"""Measures noise, and makes its variance even."""
