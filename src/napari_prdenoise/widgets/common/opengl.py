"""Keeps napari alive on Debian 12's software OpenGL, as used by remote desktops and containers.

Mesa 22's llvmpipe can crash in the first draw after a shader program is deleted, which happens
when a layer is removed. Previews and views remove layers often, so there the programs are left
for the driver to free when the window closes.
"""

from functools import cache
from typing import Any

from vispy.gloo import gl, glir


@cache
def guard_against_mesa_crash() -> None:
    """Stop vispy from deleting shader programs under that driver. It acts only once."""
    delete = glir.GlirProgram.delete

    def delete_if_safe(program: Any) -> None:
        driver = f"{gl.glGetParameter(gl.GL_RENDERER)} {gl.glGetParameter(gl.GL_VERSION)}"
        if not ("llvmpipe" in driver and "Mesa 22." in driver):
            delete(program)

    glir.GlirProgram.delete = delete_if_safe
