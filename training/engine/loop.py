"""The loop that every training script shares: log, previews, checkpoints and resuming."""

import json
import math
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, PartialState
from accelerate.utils import parse_flag_from_env
from filelock import FileLock, Timeout
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn
from tqdm import tqdm

from beyondhaze_core.files.atomic import replacing
from beyondhaze_core.files.sheets import save_sheet
from engine.folder_settings import RUN_RECORD, check_record, describe, write_record
from engine.optimizer import Optimizer
from engine.schedule import Schedule

CHECKPOINT_VERSION = 1
CHECKPOINT, MODEL = "checkpoint.pt", "model.safetensors"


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

    def migrated(self, checkpoint: dict[str, Any]) -> dict[str, Any]:
        """``checkpoint``, which an earlier release may have written, as this task needs it."""
        return checkpoint


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        state: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        version = state["version"]
    except PermissionError:
        raise
    except (RuntimeError, OSError, EOFError, pickle.UnpicklingError, LookupError, TypeError) as error:
        raise ValueError(
            f"{path} is cut short, damaged or not a BeyondHaze checkpoint: restore it, or choose a new --out"
        ) from error
    if version > CHECKPOINT_VERSION:
        raise ValueError(f"{path} is from a newer BeyondHaze: update to resume it")
    return state


class _Run:
    """The state that a checkpoint holds."""

    def __init__(self, task: Task, schedule: Schedule, accelerator: Accelerator) -> None:
        self.task, self.accelerator = task.to(accelerator.device), accelerator
        self.weights = {name: p for name, p in task.named_parameters() if p.requires_grad}
        self.average = {name: p.detach().clone() for name, p in self.weights.items()} if schedule.average else {}
        groups = [{**group, "params": list(group["params"])} for group in task.parameter_groups(schedule.lr)]
        self.peak_rates = [group["lr"] for group in groups]
        self.model, self.optimizer = accelerator.prepare(task, Optimizer(groups))
        self.settings = describe(schedule.fixed())
        self.step, self.seconds = 0, 0.0
        self.log: list[dict[str, float]] = []

    def resume(self, path: Path) -> None:
        state = self.task.migrated(read_checkpoint(path))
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
        write_record(out / RUN_RECORD, self.settings)
        with replacing(out / CHECKPOINT) as draft:
            torch.save(state, draft)
        with replacing(out / "losses.jsonl") as draft:
            draft.write_text("".join(json.dumps(line) + "\n" for line in self.log), encoding="utf-8")
        with torch.no_grad(), self._averaged():
            self.task.export(out / MODEL)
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
                "The last good checkpoint is kept. To go on from it with a lower --lr, or with bf16 in place of fp16, "
                f"first delete {RUN_RECORD} from --out."
            )
        for group, peak in zip(self.optimizer.param_groups, self.peak_rates, strict=True):
            group["lr"] = peak * schedule.rate(done)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.step += 1
        if self.average:
            # Not AveragedModel, which would copy the whole task, with its frozen networks and its photos.
            update = get_ema_multi_avg_fn(min(schedule.average, (1 + self.step) / (10 + self.step)))
            update(list(self.average.values()), list(self.weights.values()), self.step)
        return means


def train(task: Task, schedule: Schedule, out: Path) -> Path:
    """Train ``task`` to the end of ``schedule``, resuming what is in ``out``. Returns the exported file."""
    if not schedule.steps:
        raise ValueError("--steps must be at least 1, not 0")
    accelerator = Accelerator(
        mixed_precision=schedule.precision,
        gradient_accumulation_steps=schedule.accumulate,
        kwargs_handlers=[DistributedDataParallelKwargs(broadcast_buffers=False)],
    )
    with _alone_in(out) if accelerator.is_main_process else nullcontext():
        run = _Run(task, schedule, accelerator)
        _resume(run, schedule, out)
        _finish(run, schedule, out)
    accelerator.wait_for_everyone()
    return out / MODEL


@contextmanager
def _alone_in(out: Path) -> Iterator[None]:
    """Keep a second run out of ``out``. The system frees the lock when a process ends, however it ends."""
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / ".lock").acquire(timeout=0)
    except Timeout as error:
        raise FileExistsError(f"Another run is training in {out}: wait for it, or choose a new --out") from error
    with lock:
        yield


def _resume(run: _Run, schedule: Schedule, out: Path) -> None:
    """Load the checkpoint in ``out``, if there is one, unless it belongs to another job."""
    if not (out / CHECKPOINT).exists():
        if (out / MODEL).exists():
            raise FileExistsError(f"{out} holds a model but no checkpoint to resume: choose a new --out")
        return
    if (out / RUN_RECORD).exists():
        check_record(out / RUN_RECORD, run.settings)
    else:
        run.accelerator.print(f"{out} has no {RUN_RECORD}, so its data and settings cannot be checked against these.")
    run.resume(out / CHECKPOINT)
    if run.step > schedule.steps:
        raise ValueError(f"{out} is at step {run.step}, past --steps {schedule.steps}: choose a new --out")


def _finish(run: _Run, schedule: Schedule, out: Path) -> None:
    accelerator, main = run.accelerator, run.accelerator.is_main_process

    def share_done() -> float:
        seconds = accelerator.reduce(torch.tensor(run.seconds, device=accelerator.device), "mean")
        return max(run.step / schedule.steps, float(seconds) / (60 * schedule.minutes))

    if share_done() >= 1:
        accelerator.print(f"{out} was already finished, at step {run.step}. Raise --steps or --minutes to go on.")
        # Exporting again completes a save that was cut off, but is safe only if the base is known to be the same.
        if main and ((out / RUN_RECORD).exists() or not (out / MODEL).exists()):
            run.save(out)
        return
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


def run_script(main: Callable[[], object]) -> None:
    """Run a script's ``main``, and report bad input as a message rather than a traceback."""
    # The first call decides how processes meet, and by itself it ignores a launcher's choice of the CPU.
    PartialState(cpu=parse_flag_from_env("ACCELERATE_USE_CPU"))
    try:
        main()
    except (ValueError, OSError, FloatingPointError) as error:
        sys.exit(f"error: {error}")
