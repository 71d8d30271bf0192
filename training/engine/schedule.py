"""How long and how fast a run trains, and the options that every training script shares."""

import argparse
import math
from collections.abc import Collection, Mapping
from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import Any

import torch

# These say only when a run stops and saves, so they may change while it is under way.
_FREE_TO_CHANGE = ("steps", "minutes", "save_every")


def positive(text: str) -> int:
    """The ``type`` of an option that counts something."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _option(default: Any, description: str) -> Any:
    return field(default=default, metadata={"help": description})


@dataclass(frozen=True)
class Schedule:
    steps: int = _option(1000, "optimiser steps")
    """0 leaves the number to the script, which must fill it in before it trains."""
    lr: float = _option(1e-4, "peak learning rate")
    accumulate: int = _option(1, "batches per optimiser step")
    decay: str = _option("cosine", "cosine (with a warm-up) or constant")
    average: float = _option(0.0, "decay of the moving average of the weights that is exported; 0 for none")
    precision: str = _option("no", "mixed precision: no, bf16 or fp16")
    save_every: int = _option(250, "steps between checkpoints and previews")
    minutes: float = _option(math.inf, "time budget: the schedule is compressed to end within it")
    seed: int = _option(0, "seed of the initial weights and of every batch")
    inputs: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """The data and the script's own settings, which a resumed run must share. A `Path` stands for its contents."""

    def __post_init__(self) -> None:
        for name, holds, rule in (
            ("steps", self.steps >= 0, "at least 1"),
            ("lr", 0 < self.lr < math.inf, "above 0"),
            ("accumulate", self.accumulate >= 1, "at least 1"),
            ("decay", self.decay in ("cosine", "constant"), "cosine or constant"),
            ("average", 0 <= self.average < 1, "from 0 to just under 1"),
            ("precision", self.precision in ("no", "bf16", "fp16"), "no, bf16 or fp16"),
            ("save_every", self.save_every >= 1, "at least 1"),
            ("minutes", self.minutes > 0, "above 0"),
            ("seed", -(2**63) <= self.seed < 2**64, "a 64-bit number"),
        ):
            if not holds:
                raise ValueError(f"{flag(name)} must be {rule}, not {getattr(self, name)}")

    @classmethod
    def _options(cls) -> list[Field[Any]]:
        return [item for item in fields(cls) if "help" in item.metadata]

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        """Add ``--out`` and an option for each field, with this schedule's values as the defaults."""
        parser.add_argument("--out", type=Path, required=True, help="run folder; a run found there is resumed")
        for item in self._options():
            default = getattr(self, item.name)
            kind: Any = positive if item.name == "steps" and default else type(item.default)
            parser.add_argument(
                flag(item.name), type=kind, default=default, help=f"{item.metadata['help']} ({default})"
            )

    @classmethod
    def from_options(cls, options: argparse.Namespace, ignoring: Collection[str] = ()) -> Schedule:
        """Every other option becomes one of `inputs`, except those in ``ignoring``, which do not shape the model.

        Also seeds torch, so call it before building the model.
        """
        inputs = {name: value for name, value in vars(options).items() if name not in ("out", *ignoring)}
        own = {item.name: inputs.pop(item.name) for item in cls._options()}
        schedule = cls(**own, inputs=inputs)
        torch.manual_seed(schedule.seed)
        return schedule

    def fixed(self) -> dict[str, Any]:
        """All that must stay the same for a run to be resumed."""
        own = {item.name: getattr(self, item.name) for item in self._options() if item.name not in _FREE_TO_CHANGE}
        return {**self.inputs, **own}

    def rate(self, done: float) -> float:
        """The learning rate's factor when a share ``done`` of the run is over."""
        if self.decay == "constant":
            return 1.0
        return min(1.0, 0.05 + done / 0.03) * (0.51 + 0.49 * math.cos(math.pi * done))
