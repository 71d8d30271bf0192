"""The workflows for Fog."""

from typing import Any

from comfy_graph import Download, Workflow
from workflow_parts import HUB, download_links

_DEPTH_ANYTHING = Download.of(
    "geometry_estimation",
    f"{HUB}/Comfy-Org/Depth-Anything-3/resolve/main/geometry_estimation/depth_anything_3_mono_large.safetensors",
)
_BIREFNET = Download.of(
    "background_removal", f"{HUB}/Comfy-Org/BiRefNet/resolve/main/background_removal/birefnet.safetensors"
)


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
    note = "**density** sets how far you can see. Raise **ground** for low mist, and **shafts** for rays."
    return _fog(note, "beyondhaze_day.jpg", density=0.35)


def night_fog() -> Workflow:
    note = "The lamps light the fog, and **glow** sets their halos. For a tint, use **pick a color**, and keep it dark."
    return _fog(note, "beyondhaze_night.jpg", glow=1.5)


def depth_guided_fog() -> Workflow:
    note = "Replace the depth map too, with any depth node. For a render's Z pass, set **depth_type** to distance."
    return _fog(note, "beyondhaze_day.jpg", "beyondhaze_day_depth.png", density=0.35)


def fog_behind_a_subject() -> Workflow:
    downloads = [_DEPTH_ANYTHING, _BIREFNET]
    note = (
        "Load a portrait. ComfyUI's own nodes find its depth and its subject, which stays in front of the fog. "
        "This graph has not been run with these two models."
    )
    graph = Workflow(note=f"{note}\n\n{download_links(downloads)}", downloads=downloads)
    photo = graph.add("LoadImage", "Clear photo", image="beyondhaze_day.jpg")
    depth_model = graph.add("LoadDA3Model", model_name=_DEPTH_ANYTHING.name)
    geometry = graph.fold("DA3Inference", da3_model=depth_model[0], image=photo[0])
    depth = graph.fold("DA3Render", da3_geometry=geometry[0])
    subject_model = graph.add("LoadBackgroundRemovalModel", bg_removal_name=_BIREFNET.name)
    subject = graph.fold("RemoveBackground", image=photo[0], bg_removal_model=subject_model[0])
    fog = graph.add("BeyondHazeFog", image=photo[0], depth=depth[0], holdout=subject[0])
    graph.add("SaveImage", "Foggy", images=fog[0], filename_prefix="BeyondHaze_fog")
    graph.thumbnail = [photo[0]]
    return graph


WORKFLOWS = {
    "day-fog": day_fog,
    "night-fog": night_fog,
    "depth-guided-fog": depth_guided_fog,
    "fog-behind-a-subject": fog_behind_a_subject,
}
