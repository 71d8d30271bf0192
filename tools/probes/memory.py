"""A node for the test host only, which counts what the pack keeps alive."""

import gc
from typing import Any

import torch


class ProbeMemory:
    RETURN_TYPES = ("INT",)
    FUNCTION = "count"

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {"required": {"run": ("INT",)}}

    def count(self, run: int) -> tuple[int]:
        """The bytes of all live tensors. A new value of ``run`` keeps ComfyUI from answering from its cache."""
        gc.collect()
        tensors = (item for item in gc.get_objects() if issubclass(type(item), torch.Tensor))
        storages = (tensor.untyped_storage() for tensor in tensors if not (tensor.is_sparse or tensor.is_meta))
        return (sum({storage._cdata: storage.nbytes() for storage in storages}.values()),)


NODE_CLASS_MAPPINGS = {"ProbeMemory": ProbeMemory}
