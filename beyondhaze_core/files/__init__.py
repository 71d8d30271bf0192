"""Photos and models on disk.

The photo functions load on first use, because the nodes need model files but ComfyUI lacks the photo libraries.
"""

from typing import TYPE_CHECKING

from ..lazy import lazy_names

if TYPE_CHECKING:
    from .photo import Photo
    from .photos import list_photos, read_photo, read_rgb, write_photo, write_rgb
    from .profiles import in_srgb, with_result

__all__ = ["Photo", "in_srgb", "list_photos", "read_photo", "read_rgb", "with_result", "write_photo", "write_rgb"]
_HOMES = dict.fromkeys(__all__, ".photos") | {"Photo": ".photo", "in_srgb": ".profiles", "with_result": ".profiles"}
__getattr__ = lazy_names(__name__, _HOMES)
