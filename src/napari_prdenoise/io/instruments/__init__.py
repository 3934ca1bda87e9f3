"""The formats of microscopes' makers, which are only read. Each module has a `read(path)`.

A module imports its format's library, and is itself imported only when such a file is opened.
"""
