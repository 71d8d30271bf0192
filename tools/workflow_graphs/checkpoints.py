"""The workflows that use the artist's own checkpoint."""

from comfy_graph import Node, Workflow


def _start(note: str, checkpoint: str) -> tuple[Workflow, Node, Node]:
    graph = Workflow(note=f"{note}\n\nThe sample's fog is synthetic. Load your own photo and press **Run**.")
    photo = graph.add("LoadImage", "Foggy photo", image="beyondhaze_night_fog.jpg")
    return graph, photo, graph.add("CheckpointLoaderSimple", ckpt_name=checkpoint)


def _with_generator(note: str, checkpoint: str, lora: str, level: float, method: str) -> Workflow:
    graph, photo, loader = _start(note, checkpoint)
    generator = graph.add("BeyondHazeCheckpointGenerator", model=loader[0], clip=loader[1], vae=loader[2], lora=lora)
    dehazed = graph.add("BeyondHazeDehaze", image=photo[0], generator=generator[0], generative_level=level)
    level_map = graph.add("BeyondHazeGenerativeMap", result=dehazed[2], method=method)
    graph.add("SaveImage", "After", images=dehazed[0], filename_prefix="BeyondHaze")
    graph.add("PreviewImage", "Map: red is made up", images=level_map[1])
    graph.thumbnail = [photo[0]]
    return graph


def with_checkpoint() -> Workflow:
    note = (
        "Choose any SD 1.5, SD 2, SDXL or Flux **checkpoint**. It repaints only where the scene was lost."
        "\n\nSay in **prompt** what is behind the fog. **generative_level** sets how freely it may paint."
    )
    return _with_generator(note, "v1-5-pruned-emaonly-fp16.safetensors", "none", 0.8, "difference")


def with_lora() -> Workflow:
    note = (
        "The paper's system. It needs a **lora** that you trained (see docs/stable-diffusion.md) and the inpainting "
        "**checkpoint** that it was trained on.\n\n**generative_level** 0 is the paper's low prompt, and 1 the high."
    )
    return _with_generator(note, "512-inpainting-ema.safetensors", "beyondhaze.safetensors", 1.0, "attention")


def stock_inpainting() -> Workflow:
    graph, photo, loader = _start(
        "Dehaze marks where the scene was lost, and stock nodes inpaint it. Choose an inpainting **checkpoint**, "
        "and describe what is behind the fog.",
        "512-inpainting-ema.safetensors",
    )
    dehazed = graph.add("BeyondHazeDehaze", image=photo[0], generative_level=0)
    small = graph.add("ImageScaleToTotalPixels", image=dehazed[0], upscale_method="lanczos", megapixels=0.35)
    positive = graph.add("CLIPTextEncode", "Behind the fog", clip=loader[1], text="a clear photo of a city at night")
    negative = graph.add("CLIPTextEncode", "Keep out", clip=loader[1], text="fog, haze, glare, blur")
    hole = graph.add(
        "InpaintModelConditioning",
        positive=positive[0],
        negative=negative[0],
        vae=loader[2],
        pixels=small[0],
        mask=dehazed[1],
    )
    latent = graph.add("KSampler", model=loader[0], positive=hole[0], negative=hole[1], latent_image=hole[2], cfg=4.0)
    painted = graph.add("VAEDecode", samples=latent[0], vae=loader[2])
    merged = graph.add(
        "ImageCompositeMasked", destination=dehazed[0], source=painted[0], mask=dehazed[1], resize_source=True
    )
    graph.add("SaveImage", "After", images=merged[0], filename_prefix="BeyondHaze")
    graph.add("MaskPreview", "Lost signal", mask=dehazed[1])
    graph.thumbnail = [photo[0], dehazed[0]]
    return graph


WORKFLOWS = {
    "dehaze-with-checkpoint": with_checkpoint,
    "dehaze-with-lora": with_lora,
    "inpaint-lost-signal": stock_inpainting,
}
