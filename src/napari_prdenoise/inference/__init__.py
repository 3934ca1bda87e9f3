"""From an array of any shape and type to its denoised twin."""
