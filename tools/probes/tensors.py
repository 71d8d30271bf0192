"""Nodes for the test host only. They move values in and out of a graph without rounding them to 8 bits."""

from typing import Any

import torch


class ProbeLoad:
    RETURN_TYPES = ("*",)
    FUNCTION = "load"

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {"required": {"path": ("STRING",)}}

    def load(self, path: str) -> tuple[torch.Tensor]:
        return (torch.load(path, weights_only=True),)


class ProbeRepeat:
    """A long batch that takes no memory."""

    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "repeat"

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {"required": {"image": ("IMAGE",), "count": ("INT",)}}

    def repeat(self, image: torch.Tensor, count: int) -> tuple[torch.Tensor]:
        return (image.expand(count, -1, -1, -1),)


class ProbeSave:
    RETURN_TYPES = ()
    FUNCTION = "save"
    OUTPUT_NODE = INPUT_IS_LIST = True

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {"required": {"value": ("*",), "path": ("STRING",)}}

    def save(self, value: list[Any], path: list[str]) -> tuple[()]:
        torch.save([_plain(item) for item in value], path[0])
        return ()


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if isinstance(value, torch.Tensor | str | int | float) else None


NODE_CLASS_MAPPINGS = {"ProbeLoad": ProbeLoad, "ProbeRepeat": ProbeRepeat, "ProbeSave": ProbeSave}
