"""A node for the test host only, which tells when a value passed through it."""

import time
from typing import Any


class ProbeClock:
    RETURN_TYPES = ("*", "FLOAT")
    FUNCTION = "read"

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {"required": {"value": ("*",), "run": ("INT",)}}

    def read(self, value: Any, run: int) -> tuple[Any, float]:
        """A new value of ``run`` keeps ComfyUI from answering from its cache."""
        return value, time.perf_counter()


NODE_CLASS_MAPPINGS = {"ProbeClock": ProbeClock}
