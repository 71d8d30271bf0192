"""Time every feature through Python, its node and the command, and print Markdown tables. Needs the test host.

Python and node times are for a tensor in memory, with the models loaded. A command's time is the whole process:
starting Python, loading models, and reading and writing a JPEG.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from beyondhaze_core import add_fog, degrade, dehaze, generative_map, score
from beyondhaze_core.files import read_rgb, write_rgb
from beyondhaze_core.generation.level_map import overlay
from beyondhaze_core.imaging.resample import resize
from beyondhaze_core.quality.report import as_markdown

sys.path.append(str(Path(__file__).parent.parent / "tools"))

from comfy_graph import Graph
from comfy_host import Host, running_host
from start import ROOT

SIZES = {"512": (512, 512), "1080p": (1080, 1920), "24MP": (4000, 6000)}


@dataclass(frozen=True)
class Feature:
    python: Callable[[Tensor], object]
    node: str
    command: str
    inputs: dict[str, Any] = field(default_factory=dict)


def _dehaze_with_map(image: Tensor) -> Tensor:
    result = dehaze(image, 1)
    return overlay(result.image, generative_map(result))


def _scoring(metric: str) -> Feature:
    paired = metric in ("psnr", "ssim")
    command = f"score in.jpg --metric {metric}" + " --reference in.jpg" * paired
    inputs = {"metric": metric} | ({"reference": None} if paired else {})
    return Feature(lambda image: score(image, metric, image), "Score", command, inputs)


FEATURES = {
    "level-0": Feature(lambda x: dehaze(x, 0), "Dehaze", "dehaze in.jpg out.jpg --level 0", {"generative_level": 0}),
    "level-1": Feature(lambda x: dehaze(x, 1), "Dehaze", "dehaze in.jpg out.jpg --level 1", {"generative_level": 1}),
    "level-1+map": Feature(
        _dehaze_with_map, "GenerativeMap", "dehaze in.jpg out.jpg --level 1 --overlay map.jpg", {"generative_level": 1}
    ),
    "fog": Feature(add_fog, "Fog", "fog in.jpg out.jpg"),
    "degrade": Feature(lambda x: degrade(x, 0.98), "Degrade", "degrade in.jpg out.jpg --severity 0.98"),
    **{metric: _scoring(metric) for metric in ("clipiqa", "haze", "psnr", "ssim")},
}


def clocked(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def command_seconds(line: str, folder: Path) -> float:
    command = [sys.executable, "-m", "beyondhaze_core.cli", *line.split()]
    command += ["--overwrite"] * ("out.jpg" in line) + ["--device=cpu"] * (not line.startswith(("degrade", "--help")))
    return clocked(lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True))


def tensor_file(image: Tensor, folder: Path) -> Path:
    """A name for each size, since ComfyUI would answer a repeated one from its cache."""
    return folder / f"{image.numel()}.pt"


def node_timer(host: Host, feature: Feature, file: Path, runs: Iterator[int]) -> Callable[[], float]:
    """Times the node between two clocks in the graph, so it includes ComfyUI's own dispatch."""

    def seconds() -> float:
        graph = Graph()
        start = graph.add("ProbeClock", value=graph.add("ProbeLoad", path=str(file))[0], run=next(runs))
        inputs = {name: start[0] if value is None else value for name, value in feature.inputs.items()}
        if feature.node == "GenerativeMap":
            node = graph.add(
                "BeyondHazeGenerativeMap", result=graph.add("BeyondHazeDehaze", image=start[0], **inputs)[2]
            )
        else:
            node = graph.add(f"BeyondHaze{feature.node}", image=start[0], **inputs)
        started, ended = host.fetch(graph, start[1], graph.add("ProbeClock", value=node[0], run=0)[1])
        return ended - started

    return seconds


def measure(
    host: Host, feature: Feature, image: Tensor, folder: Path, runs: Iterator[int], budget: float
) -> list[float]:
    """The best time in Python and as a node, run in turns until ``budget`` seconds are spent, and as a command."""
    timers = [
        lambda: clocked(lambda: feature.python(image)),
        node_timer(host, feature, tensor_file(image, folder), runs),
    ]
    rounds: list[list[float]] = []
    while len(rounds) < 10 and (not rounds or sum(map(sum, rounds)) < budget):
        rounds.append([timer() for timer in timers])
    return [*map(min, zip(*rounds, strict=True)), command_seconds(feature.command, folder)]


def prepare(size: tuple[int, int], folder: Path) -> Tensor:
    """The sample at ``size``, in ComfyUI's memory layout, and on disk for the node and the command."""
    image = resize(read_rgb(ROOT / "samples" / "beyondhaze_night_fog.jpg"), size).movedim(1, -1).contiguous()
    torch.save(image, tensor_file(image, folder))
    write_rgb(folder / "in.jpg", image.movedim(-1, 1))
    return image.movedim(-1, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", nargs="*", choices=FEATURES, default=list(FEATURES))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--seconds", type=float, default=2, help="time spent repeating each measurement")
    options = parser.parse_args()
    rows, runs = [["feature", "size", "Python, s", "node, s", "node adds", "command, s"]], count()
    with tempfile.TemporaryDirectory() as base, running_host(folder := Path(base)) as host, torch.inference_mode():
        small = prepare((64, 64), folder)
        for name in options.features:
            FEATURES[name].python(small)
            node_timer(host, FEATURES[name], tensor_file(small, folder), runs)()
        for size in options.sizes:
            image = prepare(SIZES[size], folder)
            for name in options.features:
                python, node, command = measure(host, FEATURES[name], image, folder, runs, options.seconds)
                rows.append([name, size, f"{python:.3f}", f"{node:.3f}", f"{node / python - 1:+.0%}", f"{command:.1f}"])
                print(*rows[-1], file=sys.stderr)
        (start_up,) = re.findall(r"([\d.]+) seconds: .*BeyondHaze", host.log())
        help_seconds = min(command_seconds("--help", folder) for _ in range(5))
    print(as_markdown(rows))
    print(
        f"\nThe pack adds {start_up} s to ComfyUI's start, by its log. `beyondhaze --help` takes {help_seconds:.2f} s."
    )
    print(f"CPU, {torch.get_num_threads()} threads, torch {torch.__version__}.")


if __name__ == "__main__":
    main()
