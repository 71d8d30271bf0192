"""Nodes for the test host only: small stand-ins for a checkpoint's parts, and a view into a generator."""

import sys
import zlib
from typing import Any

import comfy.model_management
import torch
import torch.nn.functional as F
from torch import Tensor


def _inputs(**kinds: str) -> Any:
    return classmethod(lambda cls: {"required": {name: (kind,) for name, kind in kinds.items()}})


class ProbeClip:
    """A text encoder that gives each text its own random embedding, at once."""

    RETURN_TYPES, FUNCTION, INPUT_TYPES = ("CLIP",), "make", _inputs(width="INT", pooled="INT")

    def make(self, width: int, pooled: int) -> tuple[Any]:
        clip = ProbeClip()
        clip.sizes = (width, pooled)
        return (clip,)

    sizes = (0, 0)

    def tokenize(self, text: str) -> int:
        return zlib.crc32(text.encode())

    def encode_from_tokens_scheduled(self, tokens: int) -> list[list[Any]]:
        rng = torch.Generator().manual_seed(tokens)
        pooled = torch.randn(1, self.sizes[1], generator=rng)
        return [[torch.randn(1, 77, self.sizes[0], generator=rng), {"pooled_output": pooled}]]


class _LossyVae:
    """Loses all fine detail, and shifts colours, far more than a real one."""

    latent_channels, latent_dim = 4, 2

    def encode(self, pixels: Tensor) -> Tensor:
        return F.pad(F.avg_pool2d(pixels.movedim(-1, 1), 8) - 0.5, (0, 0, 0, 0, 0, 1)) * 30

    def decode(self, latent: Tensor) -> Tensor:
        picture = F.interpolate(latent[:, :3] / 30 + 0.5, scale_factor=8).movedim(1, -1)
        return picture + torch.tensor([0.05, 0.0, -0.04]) + 0.5 * (picture.mean() - 0.5)


class ProbeFittedModel:
    """``model`` with a denoiser fitted to ``examples``: the best one for a Gaussian of their mean and covariance."""

    RETURN_TYPES, FUNCTION, INPUT_TYPES = ("MODEL", "VAE"), "fit", _inputs(model="MODEL", examples="*")

    def fit(self, model: Any, examples: Tensor) -> tuple[Any, Any]:
        vae = _LossyVae()
        latents = model.model.process_latent_in(vae.encode(examples)).flatten(1)
        mean = latents.mean(0)
        _, spread, axes = torch.linalg.svd(latents - mean, full_matrices=False)
        variance = spread**2 / len(latents)

        def denoise(_: Any, call: dict[str, Any]) -> Tensor:
            noisy, kept = call["input"], variance / (variance + call["timestep"][:, None] ** 2)
            return (mean + ((noisy.flatten(1) - mean) @ axes.T * kept) @ axes).view_as(noisy)

        model = model.clone()
        model.set_model_unet_function_wrapper(denoise)
        return model, vae


def _evict_the_packs_models() -> None:
    loaded = comfy.model_management.current_loaded_models
    others = [entry for entry in loaded if not hasattr(entry.real_model(), "weights_device")]
    if not comfy.model_management.free_memory(1e30, comfy.model_management.get_torch_device(), others):
        raise RuntimeError("The prior was evicted, and was not loaded again")


class ProbeFaultyModel:
    """``fault`` is ``nan``, ``cancel``, ``memory`` or ``evict``.

    ``memory`` runs out of it on any side above 192 pixels. ``evict`` has ComfyUI unload the pack's models at each step,
    as it does on a full GPU, and fails if they were not loaded.
    """

    RETURN_TYPES, FUNCTION, INPUT_TYPES = ("MODEL",), "spoil", _inputs(model="MODEL", fault="STRING")

    def spoil(self, model: Any, fault: str) -> tuple[Any]:
        def denoise(_: Any, call: dict[str, Any]) -> Tensor:
            if fault == "memory" and max(call["input"].shape[2:]) > 24:
                raise torch.OutOfMemoryError("out of memory")
            if fault == "evict":
                _evict_the_packs_models()
            if fault == "cancel":
                comfy.model_management.interrupt_current_processing()
            return torch.full_like(call["input"], torch.nan if fault == "nan" else 0.1)

        model = model.clone()
        model.set_model_unet_function_wrapper(denoise)
        return (model,)


class ProbeSame:
    """Passes ``value`` on. A new ``run`` makes ComfyUI repeat what follows, where it would use its cache."""

    RETURN_TYPES, FUNCTION, INPUT_TYPES = ("*",), "same", _inputs(value="*", run="INT")

    def same(self, value: Any, run: int) -> tuple[Any]:
        return (value,)


def _tile(generator: Any, hazy: Tensor, faithful: Tensor, lost: Tensor) -> Any:
    return sys.modules[type(generator).__module__].Tile(hazy, faithful, lost, 0, (0, 0), tuple(hazy.shape[2:]))


class ProbeGenerate:
    """One tile, in the core's layout, with and without the attention tap; and the shapes that the tap saw."""

    RETURN_TYPES, FUNCTION = ("*", "*", "*"), "generate"
    INPUT_TYPES = _inputs(generator="*", hazy="*", faithful="*", lost="*", level="FLOAT")

    def generate(self, generator: Any, hazy: Tensor, faithful: Tensor, lost: Tensor, level: float) -> tuple[Any, ...]:
        tile = _tile(generator, hazy, faithful, lost)
        seen = []
        tapped = generator.generate(tile, level, id, lambda q, k, grid: seen.append([*q.shape, *k.shape, *grid]))
        return generator.generate(tile, level, id), tapped, seen


class ProbeSteps:
    """How many steps a generator reports for one tile, and the queries of the first layer that its tap sees."""

    RETURN_TYPES, FUNCTION = ("*", "*"), "count"
    INPUT_TYPES = _inputs(generator="*", faithful="*", lost="*", level="FLOAT")

    def count(self, generator: Any, faithful: Tensor, lost: Tensor, level: float) -> tuple[int, Tensor]:
        steps: list[float] = []
        queries = []
        tile = _tile(generator, faithful, faithful, lost)
        generator.generate(tile, level, steps.append, lambda q, _, grid: queries.append(q.unflatten(1, grid).clone()))
        return len(steps), queries[0]


class ProbePredictNoise:
    """One forward pass of an inpainting model, from the trainer's inputs."""

    RETURN_TYPES, FUNCTION = ("*",), "predict"
    INPUT_TYPES = _inputs(model="MODEL", prompt="CONDITIONING", hazy="LATENT", noisy="*", timestep="INT")

    def predict(self, model: Any, prompt: Any, hazy: dict[str, Tensor], noisy: Tensor, timestep: int) -> tuple[Tensor]:
        comfy.model_management.load_models_gpu([model])
        sigma = model.model.model_sampling.sigmas[timestep][None]
        x = noisy * (1 + sigma**2).sqrt()
        inputs = {"concat_latent_image": hazy["samples"], "concat_mask": torch.zeros_like(x[:, :1])}
        concat = model.model.concat_cond(noise=x, device=x.device, **inputs)
        return ((x - model.model.apply_model(x, sigma, concat, prompt[0][0])) / sigma,)


_NODES = (ProbeClip, ProbeFittedModel, ProbeFaultyModel, ProbeSame, ProbeGenerate, ProbeSteps, ProbePredictNoise)
NODE_CLASS_MAPPINGS = {node.__name__: node for node in _NODES}
