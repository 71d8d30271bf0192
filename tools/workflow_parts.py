"""What several of the workflows in workflow_graphs/ have in common."""

from collections.abc import Sequence

from comfy_graph import Download, Link, Node, Workflow

SAMPLE_NOTE = "The sample's fog is synthetic. Load your own photo and press **Run**."
UNTRIED_NOTE = "These settings have run only on random weights, so treat them as a start."

# The addresses are those in ComfyUI's own blueprints and, for the last, its inpainting tutorial.
HUB = "https://huggingface.co"
_Z_IMAGE = f"{HUB}/Comfy-Org/z_image_turbo/resolve/main/split_files"
Z_IMAGE = Download.of("diffusion_models", f"{_Z_IMAGE}/diffusion_models/z_image_turbo_bf16.safetensors")
Z_IMAGE_VAE = Download.of("vae", f"{_Z_IMAGE}/vae/ae.safetensors")
QWEN_3 = Download.of("text_encoders", f"{_Z_IMAGE}/text_encoders/qwen_3_4b.safetensors")
KLEIN = Download.of(
    "diffusion_models",
    f"{HUB}/black-forest-labs/FLUX.2-klein-base-4b-fp8/resolve/main/flux-2-klein-base-4b-fp8.safetensors",
)
KLEIN_VAE = Download.of("vae", f"{HUB}/Comfy-Org/flux2-dev/resolve/main/split_files/vae/flux2-vae.safetensors")
SD2_INPAINTING = Download.of(
    "checkpoints", f"{HUB}/Comfy-Org/stable_diffusion_2.1_repackaged/resolve/main/512-inpainting-ema.safetensors"
)


def download_links(downloads: Sequence[Download]) -> str:
    return "\n".join(f"- [{file.name}]({file.url}) in {file.directory}" for file in downloads)


def with_downloads(note: str, *downloads: Download) -> tuple[Workflow, Node]:
    """A workflow whose note links to its models, and its photo: one with fog thick enough to hide something."""
    links = download_links(downloads)
    graph = Workflow(note=f"{note}\n\n{UNTRIED_NOTE} The sample's fog is synthetic.\n\n{links}", downloads=[*downloads])
    return graph, graph.add("LoadImage", "Foggy photo", image="beyondhaze_thick_fog.jpg")


def loaders(graph: Workflow, clip_type: str) -> tuple[Link, Link, Link]:
    """The model, CLIP and VAE, from the graph's three downloads in that order."""
    model, clip, vae = (file.name for file in graph.downloads)
    return (
        graph.add("UNETLoader", unet_name=model)[0],
        graph.add("CLIPLoader", clip_name=clip, type=clip_type)[0],
        graph.add("VAELoader", vae_name=vae)[0],
    )


def show_with_map(graph: Workflow, image: Link, result: Link, method: str = "difference") -> Link:
    """Save ``image`` and show its map, which is returned."""
    level_map = graph.add("BeyondHazeGenerativeMap", result=result, method=method)
    graph.add("SaveImage", "After", images=image, filename_prefix="BeyondHaze")
    graph.add("PreviewImage", "What was made up", images=level_map[1])
    return level_map[1]


def add_wipe(graph: Workflow, before: Link, after: Link) -> None:
    graph.add("ImageCompare", "Wipe (turn on Nodes 2.0 to see it)", image_a=before, image_b=after)
