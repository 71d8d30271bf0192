"""The detail enhancement model of BeyondHaze section 3.2: four ways to a sharper version of the teacher's result."""

import pickle
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError
from torch import Tensor

from beyondhaze_core.dehazing import dehaze
from beyondhaze_core.files import read_rgb
from beyondhaze_core.files.models import BUNDLED, load_model
from beyondhaze_core.generation.base import Generator
from beyondhaze_core.imaging.resample import Size, pad_to_multiple, resize
from beyondhaze_core.imaging.tensors import size_of
from beyondhaze_core.prior.base import Prior
from data.photos import find_photos, training_device
from engine.folder_settings import describe, fingerprint

FLUX_CONTROLNET = "jasperai/Flux.1-dev-Controlnet-Upscaler"


class Enhancer:
    name: str
    """Recorded in the pair set, which is resumed only with an enhancer of the same name."""

    def faults(self, source: Path, size: Size) -> list[str]:
        """Why there can be no target for the hazy photo ``source``, if there cannot."""
        return []

    def outdated(self, source: Path, stored: Path) -> list[str]:
        """Why ``stored``, which an earlier run made for ``source``, is no longer its target, if it is not."""
        return []

    def __call__(self, source: Path, hazy: Tensor, initial: Tensor, teacher: Prior) -> Tensor:
        """The target ``[1, 3, h, w]``: the same view as ``initial``, at any scale."""
        raise NotImplementedError


class CompactEnhancer(Enhancer):
    """A compact generator at level 1: by default, the bundled one."""

    def __init__(self, path: Path | None = None) -> None:
        path = path or BUNDLED / "generator.safetensors"
        model = load_model(path, training_device())
        if not isinstance(model, Generator):
            raise ValueError(f"{path} holds a {model.kind}, where a compact generator is needed")
        self.generator, self.name = model, f"compact generator {fingerprint(path)}"

    def __call__(self, source: Path, hazy: Tensor, initial: Tensor, teacher: Prior) -> Tensor:
        return dehaze(hazy, generative_level=1, generator=self.generator, prior=teacher).image


class Upscaler(Enhancer):
    """Any super-resolution or restoration model that spandrel loads."""

    def __init__(self, path: Path) -> None:
        import spandrel

        # Left to itself, spandrel would also unpickle TorchScript files.
        try:
            if path.suffix.lower() == ".safetensors":
                model = spandrel.ModelLoader().load_from_file(path)
            else:
                weights = torch.load(path, map_location="cpu", weights_only=True)
                model = spandrel.ModelLoader().load_from_state_dict(spandrel.canonicalize_state_dict(weights))
        except (spandrel.UnsupportedModelError, SafetensorError, pickle.UnpicklingError, RuntimeError) as error:
            raise ValueError(f"{path} is not an upscaler that spandrel knows") from error
        if not isinstance(model, spandrel.ImageModelDescriptor) or model.input_channels != 3:
            raise ValueError(f"{path} is not a model from one RGB picture to another")
        self.model, self.name = model.to(training_device()).eval(), f"upscaler {fingerprint(path)}"

    def __call__(self, source: Path, hazy: Tensor, initial: Tensor, teacher: Prior) -> Tensor:
        return self.model(initial)


class FluxUpscaler(Enhancer):
    """The paper's choice: FLUX.1 with an upscaling ControlNet."""

    def __init__(self, base: str, controlnet: str = FLUX_CONTROLNET, steps: int = 28) -> None:
        from diffusers import FluxControlNetModel, FluxControlNetPipeline

        device = training_device()
        dtype = torch.float32 if device.type == "cpu" else torch.bfloat16
        control = FluxControlNetModel.from_pretrained(controlnet, torch_dtype=dtype, use_safetensors=True)
        self.pipeline = FluxControlNetPipeline.from_pretrained(
            base, controlnet=control, torch_dtype=dtype, use_safetensors=True
        )
        self.pipeline.set_progress_bar_config(disable=True)
        if device.type != "cpu":
            self.pipeline.enable_model_cpu_offload(device=device)
        self.steps, self.name = steps, f"FLUX {describe(Path(base))} with {describe(Path(controlnet))}"

    def __call__(self, source: Path, hazy: Tensor, initial: Tensor, teacher: Prior) -> Tensor:
        # The pipeline scales a PIL picture to the VAE's -1..1, but hands a tensor on as it is.
        control = 2 * pad_to_multiple(initial, 16) - 1
        images: Tensor = self.pipeline(
            prompt="",
            control_image=control,
            controlnet_conditioning_scale=0.6,
            guidance_scale=3.5,
            num_inference_steps=self.steps,
            height=control.shape[2],
            width=control.shape[3],
            generator=torch.Generator().manual_seed(0),
            output_type="pt",
        ).images
        return images[..., : initial.shape[2], : initial.shape[3]].float()


class ReadyTargets(Enhancer):
    """Pictures made elsewhere, each named like its hazy photo, in any format and at any scale."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, f"targets in {folder.resolve().name}"
        self.by_stem = defaultdict(list)
        for path in find_photos([folder]):
            self.by_stem[path.stem].append(path)

    def _matches(self, source: Path) -> Sequence[Path]:
        found = self.by_stem[source.name] or self.by_stem[source.stem]
        return [path for path in found if path.name == source.name] or found

    def faults(self, source: Path, size: Size) -> list[str]:
        matches = self._matches(source)
        if len(matches) != 1:
            return [f"{source} has {len(matches) or 'no'} targets of its name in {self.folder}"]
        height, width = size_of(read_rgb(matches[0]))
        if abs(width * size[0] / (height * size[1]) - 1) > 0.01:
            return [f"{matches[0]} is {width}x{height}, another shape than {source} at {size[1]}x{size[0]}"]
        return []

    def outdated(self, source: Path, stored: Path) -> list[str]:
        matches = self._matches(source)
        if len(matches) != 1:
            return []
        detail = read_rgb(stored)
        if (resize(read_rgb(matches[0]), size_of(detail)) - detail).abs().max() < 1 / 255:
            return []
        return [f"{stored} was made from another target than {matches[0]}"]

    def __call__(self, source: Path, hazy: Tensor, initial: Tensor, teacher: Prior) -> Tensor:
        return read_rgb(self._matches(source)[0])
