"""The workflows for Dehaze, Generative Map, Degrade and Score. None needs a download."""

from comfy_graph import Workflow
from workflow_parts import SAMPLE_NOTE, add_wipe


def dehaze_and_compare() -> Workflow:
    graph = Workflow(
        note=f"{SAMPLE_NOTE}\n\nRaise **strength** if haze is left. Lower **glow** to keep the halos around lamps."
        "\n\n**Lost signal** is white where nothing of the scene survived. Dehaze cannot bring that back: see the "
        "merge templates."
    )
    photo = graph.add("LoadImage", "Foggy photo", image="beyondhaze_night_fog.jpg")
    dehazed = graph.add("BeyondHazeDehaze", image=photo[0])
    graph.add("SaveImage", "After", images=dehazed[0], filename_prefix="BeyondHaze")
    add_wipe(graph, photo[0], dehazed[0])
    graph.add("MaskPreview", "Lost signal", mask=dehazed[1])
    graph.add("BeyondHazeScore", image=dehazed[0], before=photo[0], metric="haze")
    graph.thumbnail = [photo[0], dehazed[0]]
    return graph


def generative_levels() -> Workflow:
    graph = Workflow(
        note=f"{SAMPLE_NOTE}\n\n**Low** invents nothing. **High** lets the small bundled generator shrink "
        "blown-out glows and firm up detail. On many photos they differ little."
        "\n\nThe map tints what High made up, and leaves what was recorded as it is."
    )
    photo = graph.add("LoadImage", "Foggy photo", image="beyondhaze_night_fog.jpg")
    low = graph.fold("BeyondHazeDehaze", "Dehaze, at level 0", image=photo[0], generative_level=0)
    high = graph.add("BeyondHazeDehaze", "Dehaze, high", image=photo[0], generative_level=1)
    level_map = graph.add("BeyondHazeGenerativeMap", result=high[2])
    graph.thumbnail = [photo[0], low[0], high[0], level_map[1]]
    for title, picture in zip(("Low", "High", "Map"), graph.thumbnail[1:], strict=True):
        graph.add("PreviewImage", title, images=picture)
    return graph


def degrade_and_score() -> Workflow:
    graph = Workflow(
        note="Degrade makes the hazy half of a training pair, and Score measures how far it is from the clear half."
        "\n\nAt the paper's **severity** of 0.98 the scene is all but gone. Try 0.6 for a milder pair."
        "\n\nThe result is saved with 16 bits, since 8 would keep about three levels of the scene."
    )
    photo = graph.add("LoadImage", "Clear photo", image="beyondhaze_night.jpg")
    pair = graph.add("BeyondHazeDegrade", image=photo[0])
    sixteen_bits = {"format": "png", "format.bit_depth": "16-bit", "format.input_color_space": "sRGB"}
    graph.add("SaveImageAdvanced", "Degraded", images=pair[0], filename_prefix="BeyondHaze_degraded", **sixteen_bits)
    graph.add("PreviewImage", "Light map", images=pair[1])
    for metric in ("psnr", "ssim"):
        graph.add("BeyondHazeScore", f"Score: {metric}", image=pair[0], reference=photo[0], metric=metric)
    graph.thumbnail = [photo[0], pair[0]]
    return graph


WORKFLOWS = {
    "dehaze-and-compare": dehaze_and_compare,
    "generative-levels": generative_levels,
    "degrade-and-score": degrade_and_score,
}
