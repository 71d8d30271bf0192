"""ClipIQA (Wang, Chan and Loy, 2023): how much CLIP prefers praise to blame as a caption for a picture."""

from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

REPOSITORY, WEIGHTS_NAME = "timm/resnet50_clip.openai", "open_clip_model.safetensors"
_PROMPTS = [
    *("Good image", "bad image"),
    *("Sharp image", "blurry image"),
    *("sharp edges", "blurry edges"),
    *("High resolution image", "low resolution image"),
    *("Noise-free image", "noisy image"),
]
_SMALLEST_SIDE = 32


def find_weights(folders: list[Path]) -> Path:
    """CLIP's weights from one of ``folders``, or else from the hub's cache. Downloads only if neither has them."""
    from huggingface_hub import hf_hub_download

    for folder in folders:
        if (folder / WEIGHTS_NAME).is_file():
            return folder / WEIGHTS_NAME
    with suppress(OSError):
        return Path(hf_hub_download(REPOSITORY, WEIGHTS_NAME, local_files_only=True))
    try:
        return Path(hf_hub_download(REPOSITORY, WEIGHTS_NAME))
    except Exception as error:  # Which type a failed download raises depends on the hub client's version.
        place = folders[0] if folders else "a folder, and give that folder as --weights"
        raise FileNotFoundError(
            f"ClipIQA needs {WEIGHTS_NAME} (400 MB), which could not be downloaded. Go online once, or fetch it from "
            f"https://huggingface.co/{REPOSITORY} and put it in {place}."
        ) from error


class ClipIqa(nn.Module):
    """CLIP RN50's image tower without its positional embedding, so that it takes any size. The prompts are kept
    as embeddings, and the text tower is dropped."""

    prompts: Tensor
    mean: Tensor
    std: Tensor

    def __init__(self, weights: Path) -> None:
        import open_clip

        super().__init__()
        try:
            clip = open_clip.create_model("RN50-quickgelu", pretrained=str(weights)).eval().requires_grad_(False)
        except (SafetensorError, RuntimeError, KeyError) as error:
            raise ValueError(f"{weights} is damaged, or is not the file from {REPOSITORY}: fetch it again") from error
        prompts = clip.encode_text(open_clip.tokenize(_PROMPTS), normalize=True) * clip.logit_scale.exp()
        self.register_buffer("prompts", prompts)
        self.register_buffer("mean", torch.tensor(open_clip.OPENAI_DATASET_MEAN).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(open_clip.OPENAI_DATASET_STD).view(3, 1, 1))
        self.pool, clip.visual.attnpool = clip.visual.attnpool, nn.Identity()
        self.tower = _fold_batch_norms(clip.visual).to(memory_format=torch.channels_last)

    def forward(self, image: Tensor) -> Tensor:
        if min(image.shape[-2:]) < _SMALLEST_SIDE:
            return image.new_full((len(image),), torch.nan)
        features = self.tower(((image - self.mean) / self.std).contiguous(memory_format=torch.channels_last))
        logits = F.normalize(self._embed(features), dim=-1) @ self.prompts.T
        return logits.unflatten(1, (-1, 2)).softmax(-1)[..., 0].mean(1)

    def _embed(self, features: Tensor) -> Tensor:
        """CLIP's attention pooling, for the one query whose answer is used."""
        tokens = features.flatten(2).mT
        tokens = torch.cat([tokens.mean(1, keepdim=True), tokens], dim=1)
        projected = self.pool.q_proj(tokens[:, :1]), self.pool.k_proj(tokens), self.pool.v_proj(tokens)
        heads = (x.unflatten(2, (self.pool.num_heads, -1)).transpose(1, 2) for x in projected)
        return self.pool.c_proj(F.scaled_dot_product_attention(*heads).flatten(1))


def _fold_batch_norms(network: nn.Module) -> nn.Module:
    """Merge each batch norm into the convolution that is declared just before it."""
    for module in list(network.modules()):
        children = list(module.named_children())
        for (conv_name, conv), (norm_name, norm) in pairwise(children):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(module, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(module, norm_name, nn.Identity())
    return network
