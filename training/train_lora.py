"""Tune Stable Diffusion, or a compact generator, with BeyondHaze's recipe. The defaults are the base's own."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState

from beyondhaze_core.files.models import read_stamp
from data.pair_set import read_pair_set
from engine.format1 import check_format1_run
from engine.loop import run_script, train
from engine.schedule import Schedule, positive
from lora.recipe import RANK, SETS, Recipe, TunableModel


def base_class(base: str | Path) -> type[TunableModel]:
    """The adapter for ``base``: one of our own files is a compact generator, anything else Stable Diffusion."""
    try:
        kind, _ = read_stamp(Path(base))
    except FileNotFoundError, ValueError:
        from lora.stable_diffusion_base import StableDiffusionBase

        return StableDiffusionBase
    if kind != "compact-generator":
        raise ValueError(f"{base} holds a {kind}, where Stable Diffusion or a compact generator is needed")
    from lora.compact_base import CompactBase

    return CompactBase


def train_lora(
    pairs: Path,
    base: str | Path,
    out: Path,
    schedule: Schedule | None = None,
    *,
    sets: Sequence[str] = SETS,
    batch: int | None = None,
    crop: int | None = None,
    rank: int = RANK,
    checkpointing: bool = True,
) -> Path:
    """Train on the pair set ``pairs``, resuming what is in ``out``. Returns the exported file.

    ``batch`` counts all three sets over all processes. A set that is left out of ``sets`` takes its share with it.
    """
    adapter: Any = base_class(base)
    schedule, batch, state = schedule or adapter.schedule, batch or adapter.default_batch, PartialState()
    if not sets or not set(sets) <= set(SETS):
        raise ValueError(f"sets must be chosen from {', '.join(SETS)}, not {sets}")
    per_set, left_over = divmod(batch, len(SETS) * state.num_processes)
    if left_over or per_set < 1:
        raise ValueError(f"--batch must be a multiple of {len(SETS) * state.num_processes}, 3 for each process")
    pair_set = read_pair_set(pairs, adapter.photo_device())
    torch.manual_seed(schedule.seed)
    recipe = Recipe(adapter(Path(base), rank, crop), pair_set, per_set, sets)
    recipe.base.economize(schedule.precision, checkpointing)
    check_format1_run(out, Path(base), pairs, recipe.sets, rank)
    state.print(f"Processes: {state.num_processes}. Samples from each set, in each: {per_set}.")
    sizes = {"rank": rank, "batch": batch, "crop": recipe.base.crop}
    inputs = {"base": Path(base), "pairs": pairs, "sets": recipe.sets, **sizes}
    return train(recipe, replace(schedule, inputs=inputs), out)


def main() -> None:
    first = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    first.add_argument("--base", default="")
    adapter = base_class(first.parse_known_args()[0].base)
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("pairs", type=Path, help="a folder that build_pairs.py wrote")
    parser.add_argument(
        "--base",
        required=True,
        help="an SD 2 or 1.5 inpainting model (checkpoint file, diffusers folder or hub id), or a compact generator",
    )
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS, help="the pairs to train on (all)")
    parser.add_argument(
        "--batch", type=positive, help=f"samples in a batch, over all processes ({adapter.default_batch})"
    )
    parser.add_argument("--crop", type=positive, help=f"side of a sample in pixels ({adapter.default_crop})")
    parser.add_argument("--rank", type=positive, default=RANK, help="of the LoRA (%(default)s)")
    parser.add_argument(
        "--no-checkpointing",
        dest="checkpointing",
        action="store_false",
        help="keep Stable Diffusion's activations: faster, in more memory",
    )
    adapter.schedule.add_options(parser)
    options = parser.parse_args()
    choices = {name: getattr(options, name) for name in ("sets", "batch", "crop", "rank", "checkpointing")}
    print(train_lora(options.pairs, options.base, options.out, Schedule.from_options(options), **choices))


if __name__ == "__main__":
    run_script(main)
