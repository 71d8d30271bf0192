"""Photos and models on disk.

The photo functions load on first use, because the nodes need model files but ComfyUI lacks the photo libraries.
"""

from typing import TYPE_CHECKING

from ..lazy import lazy_names

if TYPE_CHECKING:
    from .photos import Photo, list_photos, read_photo, read_rgb, write_photo, write_rgb

__all__ = ["Photo", "list_photos", "read_photo", "read_rgb", "write_photo", "write_rgb"]
__getattr__ = lazy_names(__name__, dict.fromkeys(__all__, ".photos"))
