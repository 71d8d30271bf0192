"""The ComfyUI entry point."""

WEB_DIRECTORY = "./web"


async def comfy_entrypoint() -> object:
    # Imported here, since tools that walk the repository import this file where there is no ComfyUI.
    from .nodes import BeyondHazeExtension

    return BeyondHazeExtension()
