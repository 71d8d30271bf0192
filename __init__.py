"""The ComfyUI entry point."""

import sys

WEB_DIRECTORY = "./web"


async def comfy_entrypoint() -> object:
    # Nothing checks pyproject.toml when a folder is put in custom_nodes.
    if sys.version_info < (3, 14):  # noqa: UP036
        raise RuntimeError(f"BeyondHaze needs Python 3.14 or later, and this ComfyUI runs on {sys.version.split()[0]}")
    # Imported here, since tools that walk the repository import this file where there is no ComfyUI.
    from .nodes import BeyondHazeExtension

    return BeyondHazeExtension()
