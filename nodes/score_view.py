"""Score's table, as web/score_table.js draws it."""

import base64
from io import BytesIO
from typing import Any

from PIL import Image
from torch import Tensor

from ..beyondhaze_core.imaging.resample import fit_long_side, resize
from ..beyondhaze_core.imaging.tensors import colors, size_of
from ..beyondhaze_core.quality.base import Metric
from ..beyondhaze_core.quality.report import Table, as_csv, notes_on, shown_rows

_THUMBNAIL_SIDE = 64


def for_the_page(metric: Metric, table: Table, pictures: list[Tensor]) -> dict[str, Any]:
    return {
        "heading": metric.heading,
        "rows": shown_rows(table),
        "notes": notes_on(table),
        "thumbnails": [_thumbnail(picture) for picture in pictures],
        # Spreadsheets split pasted text at tabs.
        "clipboard": as_csv(table, delimiter="\t"),
    }


def _thumbnail(picture: Tensor) -> str:
    small = resize(colors(picture).float(), fit_long_side(size_of(picture), _THUMBNAIL_SIDE))
    file = BytesIO()
    Image.fromarray(small[0].clamp(0, 1).mul(255).round().byte().movedim(0, -1).cpu().numpy()).save(file, "JPEG")
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
