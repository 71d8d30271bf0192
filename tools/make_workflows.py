"""Write the samples, and the workflows of workflow_graphs/ with their thumbnails. Needs Chromium and the test host.

Each file in workflow_graphs/ has WORKFLOWS, which maps a name to a function that returns a `Workflow`.
"""

import argparse
import json
import runpy
import tempfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import torch
from torch import Tensor

from beyondhaze_core.files import write_rgb
from beyondhaze_core.imaging.resample import resize
from beyondhaze_core.imaging.tensors import colors
from comfy_browser import open_page
from comfy_graph import Workflow
from comfy_host import running_host
from make_samples import write_samples
from start import ROOT

_TOOLS = Path(__file__).parent
_THUMBNAIL_SIDE = 512


def declared_workflows() -> dict[str, Callable[[], Workflow]]:
    files = sorted((_TOOLS / "workflow_graphs").glob("*.py"))
    return {name: build for file in files for name, build in runpy.run_path(str(file))["WORKFLOWS"].items()}


def thumbnail(images: list[Tensor]) -> Tensor:
    """The central square of the scene, with one strip from each IMAGE."""
    sheet = torch.empty(1, 3, _THUMBNAIL_SIDE, _THUMBNAIL_SIDE)
    for index, image in enumerate(images):
        side = min(image.shape[1:3])
        top, left = ((length - side) // 2 for length in image.shape[1:3])
        square = colors(image[:1, top : top + side, left : left + side].movedim(-1, 1))
        start = index * _THUMBNAIL_SIDE // len(images)
        sheet[..., start:] = resize(square, (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))[..., start:]
        sheet[..., max(0, start - 2) : start] = 1
    return sheet


def main() -> None:
    declared = declared_workflows()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default the samples and all of: {', '.join(declared)}")
    if not (names := parser.parse_args().names):
        names = list(declared)
        write_samples()
    lay_out = (_TOOLS / "lay_out.js").read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as base, running_host(Path(base)) as host, open_page(host) as page:
        for name in names:
            workflow, path = declared[name](), ROOT / "workflows" / name
            saved = page.evaluate(lay_out, asdict(workflow) | {"name": name})
            path.with_suffix(".json").write_text(json.dumps(saved, indent=1) + "\n", encoding="utf-8")
            write_rgb(path.with_suffix(".jpg"), thumbnail(host.fetch(workflow, *workflow.thumbnail)))
            print("wrote", name)


if __name__ == "__main__":
    main()
