"""The loop that every training script shares: schedule, log, previews, checkpoints and resuming."""

import argparse
import json
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, PartialState
from accelerate.utils import parse_flag_from_env
from torch import Tensor, nn
from tqdm import tqdm

from beyondhaze_core.files.atomic import replacing
from beyondhaze_core.files.sheets import save_sheet
from engine.optimizer import Optimizer

CHECKPOINT_VERSION = 1


def _option(default: Any, description: str) -> Any:
    return field(default=default, metadata={"help": description})


@dataclass(frozen=True)
class Schedule:
    steps: int = _option(1000, "optimiser steps")
    lr: float = _option(1e-4, "peak learning rate")
    accumulate: int = _option(1, "batches per optimiser step")
    decay: str = _option("cosine", "cosine (with a warm-up) or constant")
    average: float = _option(0.0, "decay of the moving average of the weights that is exported; 0 for none")
    precision: str = _option("no", "mixed precision: no, bf16 or fp16")
    save_every: int = _option(250, "steps between checkpoints and previews")
    minutes: float = _option(math.inf, "time budget: the schedule is compressed to end within it")
    seed: int = _option(0, "seed of the initial weights and of every batch")

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        """Add ``--out`` and an option for each field, with this schedule's values as the defaults."""
        parser.add_argument("--out", type=Path, required=True, help="run folder; a run found there is resumed")
        for item in fields(self):
            default = getattr(self, item.name)
            flag = "--" + item.name.replace("_", "-")
            parser.add_argument(flag, type=type(default), default=default, help=f"{item.metadata['help']} ({default})")

    @classmethod
    def from_options(cls, options: argparse.Namespace) -> "Schedule":
        """Also seeds torch, so call it before building the model."""
        schedule = replace(cls(), **{item.name: getattr(options, item.name) for item in fields(cls)})
        if schedule.decay not in ("cosine", "constant"):
            raise ValueError(f"--decay must be cosine or constant, not {schedule.decay}")
        torch.manual_seed(schedule.seed)
        return schedule

    def rate(self, done: float) -> float:
        """The learning rate's factor when a share ``done`` of the run is over."""
        if self.decay == "constant":
            return 1.0
        return min(1.0, 0.05 + done / 0.03) * (0.51 + 0.49 * math.cos(math.pi * done))


class Task(nn.Module):
    """A model with its data and losses. Only parameters that require a gradient are trained and checkpointed."""

    def forward(self) -> dict[str, Tensor]:
        """Draw a batch and return its named losses, whose sum is minimised.

        Draw with torch's global random state: the loop seeds it for each batch, so that a resumed run repeats.
        """
        raise NotImplementedError

    def preview(self) -> list[list[Tensor]]:
        """Rows of pictures ``[3 or 1, H, W]`` that show the current state."""
        raise NotImplementedError

    def export(self, path: Path) -> None:
        """Write the file that users load."""
        raise NotImplementedError

    def parameter_groups(self, lr: float) -> list[dict[str, Any]]:
        """The optimiser's groups. Gradients are clipped within each."""
        return [{"params": [p for p in self.parameters() if p.requires_grad], "lr": lr}]


class _Run:
    """The state that a checkpoint holds."""

    def __init__(self, task: Task, schedule: Schedule, accelerator: Accelerator) -> None:
        self.task, self.accelerator = task.to(accelerator.device), accelerator
        self.weights = {name: p for name, p in task.named_parameters() if p.requires_grad}
        self.average = {name: p.detach().clone() for name, p in self.weights.items()} if schedule.average else {}
        groups = [{**group, "params": list(group["params"])} for group in task.parameter_groups(schedule.lr)]
        self.peak_rates = [group["lr"] for group in groups]
        self.model, self.optimizer = accelerator.prepare(task, Optimizer(groups))
        self.step, self.seconds = 0, 0.0
        self.log: list[dict[str, float]] = []

    def resume(self, path: Path) -> None:
        state = torch.load(path, map_location=self.accelerator.device, weights_only=True)
        if state["version"] > CHECKPOINT_VERSION:
            raise ValueError(f"{path} is from a newer BeyondHaze: update to resume it")
        if {k: v.shape for k, v in state["weights"].items()} != {k: v.shape for k, v in self.weights.items()}:
            raise ValueError(f"{path} belongs to another model: choose a new --out")
        self.task.load_state_dict(state["weights"], strict=False)
        self.optimizer.load_state_dict(state["optimizer"])
        for name, tensor in self.average.items():
            tensor.copy_((state["average"] or state["weights"])[name])
        if self.accelerator.scaler and state["scaler"]:
            self.accelerator.scaler.load_state_dict(state["scaler"])
        self.step, self.seconds, self.log = state["step"], state["seconds"], state["log"]

    def save(self, out: Path) -> None:
        state = {
            "version": CHECKPOINT_VERSION,
            "weights": {name: p.detach() for name, p in self.weights.items()},
            "average": self.average,
            "optimizer": self.optimizer.state_dict(),
            "scaler": self.accelerator.scaler.state_dict() if self.accelerator.scaler else {},
            "step": self.step,
            "seconds": self.seconds,
            "log": self.log,
        }
        with replacing(out / "checkpoint.pt") as draft:
            torch.save(state, draft)
        with replacing(out / "losses.jsonl") as draft:
            draft.write_text("".join(json.dumps(line) + "\n" for line in self.log), encoding="utf-8")
        with torch.no_grad(), self._averaged():
            self.task.export(out / "model.safetensors")
            torch.manual_seed(0)
            save_sheet(self.task.preview(), out / "previews" / f"{self.step:06d}.jpg")

    @contextmanager
    def _averaged(self) -> Iterator[None]:
        live = {name: self.weights[name].detach().clone() for name in self.average}
        self.task.load_state_dict(self.average, strict=False)
        yield
        self.task.load_state_dict(live, strict=False)

    def advance(self, schedule: Schedule, done: float) -> dict[str, float]:
        """One optimiser step. Returns the mean of each loss."""
        accelerator = self.accelerator
        totals: dict[str, Tensor] = {}
        for batch in range(schedule.accumulate):
            torch.manual_seed(hash((schedule.seed, self.step, batch, accelerator.process_index)) % 2**32)
            with accelerator.accumulate(self.model):
                losses = self.model()
                accelerator.backward(sum(losses.values()))
            totals = {name: totals.get(name, 0) + loss.detach() / schedule.accumulate for name, loss in losses.items()}
        reduced = accelerator.reduce(torch.stack(list(totals.values())), "mean")
        means = dict(zip(totals, reduced.tolist(), strict=True))
        accelerator.unscale_gradients()
        norms = [nn.utils.clip_grad_norm_(group["params"], 1.0) for group in self.optimizer.param_groups]
        # In fp16 an overflowing gradient is routine: the scaler skips that step.
        if not math.isfinite(sum(means.values()) + (0 if accelerator.scaler else float(sum(norms)))):
            raise FloatingPointError(
                f"A loss or its gradient is not finite at step {self.step + 1}: {means}. "
                "The last good checkpoint is kept. Try a lower --lr, or bf16 in place of fp16."
            )
        for group, peak in zip(self.optimizer.param_groups, self.peak_rates, strict=True):
            group["lr"] = peak * schedule.rate(done)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.step += 1
        if self.average:
            weight = max(1 - schedule.average, 9 / (10 + self.step))
            torch._foreach_lerp_(list(self.average.values()), [p.detach() for p in self.weights.values()], weight)
        return means


def train(task: Task, schedule: Schedule, out: Path) -> Path:
    """Train ``task`` to the end of ``schedule``, resuming what is in ``out``. Returns the exported file."""
    accelerator = Accelerator(
        mixed_precision=schedule.precision,
        gradient_accumulation_steps=schedule.accumulate,
        kwargs_handlers=[DistributedDataParallelKwargs(broadcast_buffers=False)],
    )
    run = _Run(task, schedule, accelerator)
    if (out / "checkpoint.pt").exists():
        run.resume(out / "checkpoint.pt")
    elif (out / "model.safetensors").exists():
        raise FileExistsError(f"{out} holds a model but no checkpoint to resume: choose a new --out")

    def share_done() -> float:
        seconds = accelerator.reduce(torch.tensor(run.seconds, device=accelerator.device), "mean")
        return max(run.step / schedule.steps, float(seconds) / (60 * schedule.minutes))

    main = accelerator.is_main_process
    with tqdm(total=schedule.steps, initial=run.step, disable=not main, mininterval=2) as bar:
        while (done := share_done()) < 1:
            started = time.monotonic()
            losses = run.advance(schedule, done)
            run.seconds += time.monotonic() - started
            run.log.append({"step": run.step, **losses})
            bar.set_postfix(losses, refresh=False)
            bar.update()
            if main and run.step % schedule.save_every == 0 and run.step < schedule.steps:
                run.save(out)
    if main:
        run.save(out)
    accelerator.wait_for_everyone()
    return out / "model.safetensors"


def run_script(main: Callable[[], object]) -> None:
    """Run a script's ``main``, and report bad input as a message rather than a traceback."""
    # The first call decides how processes meet, and by itself it ignores a launcher's choice of the CPU.
    PartialState(cpu=parse_flag_from_env("ACCELERATE_USE_CPU"))
    try:
        main()
    except (ValueError, OSError, FloatingPointError) as error:
        sys.exit(f"error: {error}")
