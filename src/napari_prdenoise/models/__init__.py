"""Which models there are, their files and their networks."""
