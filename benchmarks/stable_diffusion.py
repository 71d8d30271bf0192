"""Speed and memory of the full-size SD 2 inpainting architecture with random weights, against the plain methods.

It needs no download. With no GPU it runs fewer rows, once each, at 256x256. ``--tiny`` checks the script itself.
"""

import argparse
import copy
import gc
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from accelerate.state import AcceleratorState
from torch import Tensor

sys.path.append(str(Path(__file__).resolve().parent.parent / "training"))

from beyondhaze_core.generation.attention import generative_score, tapping
from beyondhaze_core.generation.base import Tile
from beyondhaze_core.generation.latent import STEPS, VAE_STRIDE
from beyondhaze_core.generation.stable_diffusion import LoraGenerator
from beyondhaze_core.generation.stable_diffusion.model import StableDiffusion
from beyondhaze_core.imaging.tensors import size_of
from beyondhaze_core.progress import silent
from data.pair_set import PairSet
from data.photos import Photos, training_device
from engine.loop import train
from lora.recipe import Recipe
from lora.stable_diffusion_base import DTYPES, StableDiffusionBase
from random_diffusion import full_size, tiny

DEVICE = training_device()
ON_GPU = DEVICE.type == "cuda"
WARM_UP, TIMED = (2, 4) if ON_GPU else (1, 2)


def now() -> float:
    if ON_GPU:
        torch.cuda.synchronize()
    return time.perf_counter()


def seconds(run: Callable[[], object], repeats: int = 3 if ON_GPU else 1) -> float:
    """The best of ``repeats`` runs."""
    times = []
    for _ in range(repeats):
        start = now()
        run()
        times.append(now() - start)
    return min(times)


def peak_memory() -> str:
    """The most held since the last call."""
    if not ON_GPU:
        return "-"
    peak = torch.cuda.max_memory_allocated()
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    return f"{peak / 2**30:.1f} GB"


def row(name: str, ours: float, plain: float | None, memory: str = "") -> None:
    versus = f"{1000 * plain:.1f} | {plain / ours:.2f}" if plain else " | "
    print(f"| {name} | {1000 * ours:.1f} | {versus} | {memory} |", flush=True)


class EncodingEachTime(StableDiffusionBase):
    """The usual trainer: every picture through the VAE, and every prompt through the text encoder, in every batch."""

    def __init__(self, model: StableDiffusion, crop: int) -> None:
        encoder = model.text_encoder
        super().__init__(model, crop=crop)
        model.text_encoder = encoder

    def encode(self, images: Tensor, keys: Sequence[Hashable]) -> Tensor:
        return self.model.encode(images)

    def embed(self, texts: Sequence[str]) -> Tensor:
        return self.model.embed(texts)


class TimedRecipe(Recipe):
    starts: list[float]

    def forward(self) -> dict[str, Tensor]:
        self.starts.append(now())
        # The same views each time, so that one batch fills the cache as the first epochs of a real run do.
        torch.manual_seed(0)
        return super().forward()

    def preview(self) -> list[list[Tensor]]:
        return super().preview() if ON_GPU else [[torch.zeros(3, 8, 8)]]


def time_training(base: StableDiffusionBase, batch: int, precision: str, checkpointing: bool, out: Path) -> float:
    """Seconds a batch in the real loop, optimiser included, once every view is in the cache."""
    AcceleratorState._reset_state(True)
    size = (base.crop * 3 // 2, base.crop * 2)
    real, clear = (Photos([torch.rand(channels, *size)], base.photo_device()) for channels in (11, 3))
    recipe = TimedRecipe(base, PairSet(real, clear), batch // 3)
    base.economize(precision, checkpointing)
    recipe.to(DEVICE).starts = []
    peak_memory()
    train(recipe, replace(base.schedule, steps=WARM_UP + TIMED + 1, accumulate=1, precision=precision), out)
    return statistics.median(
        b - a for a, b in zip(recipe.starts[WARM_UP:-1], recipe.starts[WARM_UP + 1 :], strict=True)
    )


def literal_score(high_q: Tensor, low_q: Tensor, high_k: Tensor, low_k: Tensor) -> Tensor:
    """Eq. 8 and 9 as printed."""
    queries, keys, tokens = torch.cat([high_q, low_q], dim=1), torch.cat([high_k, low_k], dim=1), high_q.shape[1]
    attention = (queries @ keys.mT / queries.shape[2] ** 0.5).softmax(2)
    return attention[:, :tokens, :tokens].sum(2).mean(0)


@torch.no_grad()
def time_inference(generator: LoraGenerator, precision: str, compare: bool) -> None:
    side, model = generator.resolution, generator.model
    photo = torch.rand(1, 3, side, side, device=DEVICE)
    tile = Tile(photo, photo.square(), photo[:, :1], 0, (0, 0), (side, side))

    def branches(prompts: Tensor) -> Tensor:
        hazy = model.encode(photo).expand(len(prompts), -1, -1, -1)
        return model.decode(generator.sample(hazy, tile.noise(4, VAE_STRIDE).to(hazy), prompts, hazy, silent))

    peak_memory()
    one = seconds(lambda: generator.generate(tile, 0.5, silent))
    name, memory = f"One level, {generator.steps} steps, {precision}", peak_memory()
    if not compare:
        row(name, one, None, memory)
        return
    both = torch.stack([generator.low, generator.high])
    row(f"{name}; plain: two branches in turn", one, seconds(lambda: [branches(p[None]) for p in both]), memory)
    row(f"{name}; plain: two branches as a batch", one, seconds(lambda: branches(both)), memory)


@torch.no_grad()
def time_attention(generator: LoraGenerator, side: int) -> None:
    """Eq. 8 to 10 on the queries and keys of one step of each branch."""
    latent = torch.randn(1, 4, side // VAE_STRIDE, side // VAE_STRIDE, device=DEVICE)

    def tapped(prompt: Tensor) -> list[tuple[Tensor, Tensor]]:
        layers = []
        with tapping(generator.model.unet, lambda queries, keys, _: layers.append((queries, keys)), size_of(latent)):
            generator.model(latent, torch.tensor([49], device=DEVICE), prompt[None], latent)
        return layers if ON_GPU else [(queries.float(), keys.float()) for queries, keys in layers]

    layers = [
        (hq, lq, hk, lk) for (hq, hk), (lq, lk) in zip(tapped(generator.high), tapped(generator.low), strict=True)
    ]
    error = max((generative_score(x[0], *x[2:]) - literal_score(*(y.float() for y in x))).abs().max() for x in layers)
    fused = seconds(lambda: [generative_score(hq, hk, lk) for hq, _, hk, lk in layers], 2 * WARM_UP + 1)
    literal = seconds(lambda: [literal_score(*layer) for layer in layers], 2 * WARM_UP + 1)
    row(
        f"Attention map at {side}x{side}, {len(layers)} layers, within {error:.0e}; plain: Eq. 8 as printed",
        fused,
        literal,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="a tiny architecture at 64x64")
    small = parser.parse_args().tiny
    side, steps = (64, 2) if small else (512 if ON_GPU else 256, STEPS)
    usual = "bf16"
    with DEVICE:
        spare = tiny() if small else full_size()
    spare.to("cpu")
    # With random weights any tokens do, and no tokenizer is needed.
    spare.tokens = lambda prompts: torch.stack([torch.arange(77) * len(text) for text in prompts])  # type: ignore[method-assign]

    def model() -> StableDiffusion:
        """A copy on the device, so that the peak memory counts nothing else."""
        on_device = {id(p): torch.nn.Parameter(p.to(DEVICE, copy=True), False) for p in spare.parameters()}
        return copy.deepcopy(spare, on_device).to(DEVICE)

    print(f"{torch.cuda.get_device_name() if ON_GPU else 'CPU'}, torch {torch.__version__}, {side}x{side}\n")
    print("| | Ours, ms | Plain, ms | Times faster | Our peak memory |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        settings = [(3, usual, True), (12, usual, True), (12, usual, False), (12, "fp16", True)]
        for index, (batch, precision, checkpointing) in enumerate(settings if ON_GPU else settings[:1]):
            out = Path(folder, str(index))
            ours = time_training(StableDiffusionBase(model(), crop=side), batch, precision, checkpointing, out)
            memory, plain = peak_memory(), None
            if precision == usual:
                plain = time_training(EncodingEachTime(model(), side), batch, precision, checkpointing, out / "plain")
            name = f"Training, batch {batch}, {precision}{'' if checkpointing else ', no checkpointing'}"
            row(f"{name}{'; plain: encoding each time' if plain else ''}", ours, plain, memory)
            if index == 0 or precision != usual:
                lora, dtype = out / "model.safetensors", DTYPES[precision]
                generator = LoraGenerator.load(model(), lora, steps=steps, device=DEVICE, dtype=dtype)
                time_inference(generator, precision, compare=precision == usual)
                if precision == usual:
                    time_attention(generator, side if small else 512)
                del generator


if __name__ == "__main__":
    main()
