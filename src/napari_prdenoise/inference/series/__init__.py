"""The planes of a stack that show one scene."""
