"""The workflows in which a picture from outside the pack goes through Merge."""

from comfy_graph import Link, Node, Workflow
from workflow_parts import KLEIN, KLEIN_VAE, QWEN_3, SD2_INPAINTING, add_wipe, loaders, show_with_map, with_downloads

_EDIT = "Remove all fog, haze and glare, and show the scene in clear air. Keep the framing and the time of day."


def _merged(graph: Workflow, dehazed: Node, painting: Link) -> tuple[Link, Link]:
    """The merged picture, and its map."""
    merged = graph.add("BeyondHazeMerge", result=dehazed[2], painting=painting)
    return merged[0], show_with_map(graph, merged[0], merged[1])


def merge_a_painting() -> Workflow:
    graph = Workflow(
        note="Merge aligns a clear picture of the scene, from any model, and lets it in where the photo cannot "
        "contradict it.\n\nMove Merge's **generative_level**: 0 is the dehazed photo alone. The map shows what got in."
        "\n\nThis pair is **synthetic**: the fog was added, and the painting is the clear photo, shrunk, shifted and "
        "recoloured. A model's painting would be a guess."
    )
    photo = graph.add("LoadImage", "Foggy photo", image="beyondhaze_thick_fog.jpg")
    dehazed = graph.add("BeyondHazeDehaze", image=photo[0], generative_level=0)
    painting = graph.add("LoadImage", "Painting", image="beyondhaze_painting.jpg")
    merged, level_map = _merged(graph, dehazed, painting[0])
    add_wipe(graph, photo[0], merged)
    graph.thumbnail = [photo[0], merged, level_map]
    return graph


def merge_edit_model() -> Workflow:
    graph, photo = with_downloads(
        "Flux.2 Klein 4B is asked to clear the dehazed photo. Merge aligns its answer, and keeps what the camera "
        "recorded. Merge's **generative_level** sets how much gets in.",
        KLEIN,
        QWEN_3,
        KLEIN_VAE,
    )
    model, clip, vae = loaders(graph, "flux2")
    positive = graph.add("CLIPTextEncode", "Instruction", clip=clip, text=_EDIT)
    negative = graph.fold("CLIPTextEncode", "Keep out", clip=clip, text="")
    dehazed = graph.add("BeyondHazeDehaze", image=photo[0], generative_level=0)
    small = graph.fold("ImageScaleToTotalPixels", image=dehazed[0], upscale_method="lanczos", resolution_steps=16)
    latent = graph.fold("VAEEncode", pixels=small[0], vae=vae)[0]
    wanted, avoided = (graph.fold("ReferenceLatent", conditioning=x[0], latent=latent)[0] for x in (positive, negative))
    # At a denoise of 1, the latent gives only its size.
    sampled = graph.add("KSampler", model=model, positive=wanted, negative=avoided, latent_image=latent, cfg=5.0)
    _merged(graph, dehazed, graph.fold("VAEDecode", samples=sampled[0], vae=vae)[0])
    graph.thumbnail = [photo[0], dehazed[0]]
    return graph


def stock_inpainting() -> Workflow:
    graph, photo = with_downloads(
        "Dehaze marks where nothing of the scene survived, stock nodes inpaint that, and Merge puts it into the "
        "full-size photo. Describe what is behind the fog.\n\nLight haze leaves **Lost signal** black, and then there "
        "is nothing to fill.",
        SD2_INPAINTING,
    )
    loader = graph.add("CheckpointLoaderSimple", ckpt_name=SD2_INPAINTING.name)
    positive = graph.add("CLIPTextEncode", "Behind the fog", clip=loader[1], text="a clear photo of a mountain lake")
    negative = graph.fold("CLIPTextEncode", "Keep out", clip=loader[1], text="fog, haze, glare, blur")
    dehazed = graph.add("BeyondHazeDehaze", image=photo[0], generative_level=0)
    small = graph.fold(
        "ImageScaleToTotalPixels", image=dehazed[0], upscale_method="lanczos", megapixels=0.35, resolution_steps=8
    )
    prompts = {"positive": positive[0], "negative": negative[0]}
    hole = graph.fold("InpaintModelConditioning", **prompts, vae=loader[2], pixels=small[0], mask=dehazed[1])
    latent = graph.add("KSampler", model=loader[0], positive=hole[0], negative=hole[1], latent_image=hole[2], cfg=4.0)
    painting = graph.fold("VAEDecode", samples=latent[0], vae=loader[2])
    merged = graph.add("BeyondHazeMerge", result=dehazed[2], painting=painting[0], generative_level=1.0)
    graph.add("SaveImage", "After", images=merged[0], filename_prefix="BeyondHaze")
    graph.add("MaskPreview", "Lost signal", mask=dehazed[1])
    graph.thumbnail = [photo[0], dehazed[0]]
    return graph


WORKFLOWS = {
    "merge-a-painting": merge_a_painting,
    "merge-edit-model": merge_edit_model,
    "inpaint-lost-signal": stock_inpainting,
}
