"""Starts the ViT teacher from a ViT-MAE checkpoint as Meta publishes it on the Hugging Face Hub."""

import json
from pathlib import Path

from huggingface_hub import snapshot_download
from safetensors.torch import load_file

from beyondhaze_core.prior.vit import VitPrior

# Applied in order to each published name.
_RENAMES = {
    "vit.embeddings.cls_token": "class_token",
    "vit.embeddings.patch_embeddings.projection": "embed",
    "vit.embeddings.position_embeddings": "encoder.position",
    "vit.encoder.layer": "encoder.blocks",
    "vit.layernorm": "encoder.norm",
    "decoder.decoder_embed": "bridge",
    "decoder.decoder_pred": "paint",
    "decoder_pos_embed": "position",
    "decoder_layers": "blocks",
    "decoder_encoder.layer": "blocks",
    "decoder_norm": "norm",
    "layernorm_before": "attention_norm",
    "layernorm_after": "mlp_norm",
    "attention.attention.": "",
    "attention.output.dense": "out",
    "intermediate.dense": "widen",
    "output.dense": "narrow",
}


def pretrained_teacher(source: str) -> VitPrior:
    """``source`` is a hub id, or a folder with ``config.json`` and ``model.safetensors``."""
    files = ["config.json", "model.safetensors"]
    folder = Path(source if Path(source).is_dir() else snapshot_download(source, allow_patterns=files))
    config = json.loads((folder / files[0]).read_text(encoding="utf-8"))
    if config.get("model_type") != "vit_mae":
        raise ValueError(f"{source} is a {config.get('model_type')} model, where a ViT-MAE is needed")
    encoder, decoder = (
        (config[f"{part}hidden_size"], config[f"{part}num_hidden_layers"], config[f"{part}num_attention_heads"])
        for part in ("", "decoder_")
    )
    teacher = VitPrior(encoder, decoder, config["image_size"], config["patch_size"])
    weights = load_file(folder / files[1])
    del weights["decoder.mask_token"]
    for old, new in _RENAMES.items():
        weights = {name.replace(old, new): tensor for name, tensor in weights.items()}
    teacher.load_state_dict(weights)
    return teacher
