"""How good a result is, with a reference or without one."""
