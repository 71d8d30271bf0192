"""The workflows in which a diffusion model is Dehaze's generator."""

from comfy_graph import Node, Workflow
from workflow_parts import QWEN_3, SD2_INPAINTING, Z_IMAGE, Z_IMAGE_VAE, loaders, show_with_map, with_downloads

_GENERATOR = "BeyondHazeCheckpointGenerator"


def _dehazed(graph: Workflow, photo: Node, generator: Node, level: float, method: str) -> Workflow:
    dehazed = graph.add("BeyondHazeDehaze", image=photo[0], generator=generator[0], generative_level=level)
    show_with_map(graph, dehazed[0], dehazed[2], method)
    graph.thumbnail = [photo[0]]
    return graph


def with_checkpoint() -> Workflow:
    graph, photo = with_downloads(
        "Z-Image Turbo, or any image model, redraws the dehazed photo. Say in **prompt** what is behind the fog. "
        "**generative_level** sets how much gets in.",
        Z_IMAGE,
        QWEN_3,
        Z_IMAGE_VAE,
    )
    model, clip, vae = loaders(graph, "lumina2")
    generator = graph.add(_GENERATOR, model=model, clip=clip, vae=vae, steps=8, sampler_name="res_multistep")
    return _dehazed(graph, photo, generator, 0.8, "difference")


def with_lora() -> Workflow:
    graph, photo = with_downloads(
        "The paper's system. **You must train its LoRA first**: nobody has published one. docs/stable-diffusion.md "
        "says how. Then choose it as **lora**.\n\n**generative_level** 0 is the paper's low prompt, and 1 the high.",
        SD2_INPAINTING,
    )
    loader = graph.add("CheckpointLoaderSimple", ckpt_name=SD2_INPAINTING.name)
    generator = graph.add(_GENERATOR, model=loader[0], clip=loader[1], vae=loader[2], lora="beyondhaze.safetensors")
    return _dehazed(graph, photo, generator, 1.0, "attention")


WORKFLOWS = {"dehaze-with-checkpoint": with_checkpoint, "dehaze-with-lora": with_lora}
