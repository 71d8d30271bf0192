"""The workflows for video, on ComfyUI's own video nodes. None needs a download."""

from typing import Any

from comfy_graph import Workflow

_LENGTH_NOTE = (
    "ComfyUI holds every frame in memory, so keep clips to a few seconds. The beyondhaze command takes any length."
)


def _video(note: str, sample: str, node_type: str, **settings: Any) -> Workflow:
    graph = Workflow(
        note=f"Load your own clip and press **Run**. Sound and frame rate are kept.\n\n{note}\n\n{_LENGTH_NOTE}"
    )
    parts = graph.add("GetVideoComponents", video=graph.add("LoadVideo", file=sample)[0])
    frames = graph.add(node_type, image=parts[0], **settings)
    video = graph.add("CreateVideo", images=frames[0], audio=parts[1], fps=parts[2], bit_depth=parts[3])
    graph.add("SaveVideo", "After", video=video[0], filename_prefix="video/BeyondHaze", codec="auto")
    graph.thumbnail = [parts[0], frames[0]]
    return graph


def dehaze_video() -> Workflow:
    note = "**sequence** steadies the result from frame to frame. The sample is a pan over a photo, in synthetic fog."
    return _video(note, "beyondhaze_night_fog.mp4", "BeyondHazeDehaze", sequence=True)


def fog_video() -> Workflow:
    note = "**drift** moves the patches of fog. The sample is a pan over a photo."
    return _video(note, "beyondhaze_day.mp4", "BeyondHazeFog", density=0.35, drift=0.3)


WORKFLOWS = {"dehaze-video": dehaze_video, "fog-video": fog_video}
