"""The workflows for Fog. None needs a download."""

from typing import Any

from comfy_graph import Workflow


def _fog(note: str, sample: str, depth: str | None = None, **settings: Any) -> Workflow:
    graph = Workflow(note=f"Load your own photo and press **Run**.\n\n{note}")
    photo = graph.add("LoadImage", "Clear photo", image=sample)
    if depth:
        settings["depth"] = graph.add("LoadImage", "Depth: white is near", image=depth)[0]
    fog = graph.add("BeyondHazeFog", image=photo[0], **settings)
    graph.add("SaveImage", "Foggy", images=fog[0], filename_prefix="BeyondHaze_fog")
    graph.add("MaskPreview", "Transmission", mask=fog[1])
    graph.thumbnail = [photo[0], *([settings["depth"]] if depth else []), fog[0]]
    return graph


def day_fog() -> Workflow:
    note = "**density** sets how far you can see. Raise **ground** for low mist, and **patchiness** for banks."
    return _fog(note, "beyondhaze_day.jpg", density=0.35)


def night_fog() -> Workflow:
    note = "The lamps light the fog, and **glow** sets their halos. For a tint, use **pick a color**, and keep it dark."
    return _fog(note, "beyondhaze_night.jpg", glow=1.5)


def depth_guided_fog() -> Workflow:
    note = "Replace the depth map too: connect any depth node or a render's depth pass. Its size does not matter."
    return _fog(note, "beyondhaze_day.jpg", "beyondhaze_day_depth.png", density=0.35)


WORKFLOWS = {"day-fog": day_fog, "night-fog": night_fog, "depth-guided-fog": depth_guided_fog}
