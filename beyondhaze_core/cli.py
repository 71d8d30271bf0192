"""The ``beyondhaze`` command's options. Torch loads only once they are parsed, so ``--help`` answers at once."""

import argparse
import gc
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from . import defaults, fog_options

_PAPER_METRICS = ["musiq", "tres", "clipiqa", "hyperiqa", "maniqa"]
_ONE_OR_EACH = "one file for all, or a folder with one named like each photo"


def script() -> int:
    """`main` as a whole process. Collecting garbage during the big imports would take a third of its time."""
    gc.disable()
    code = main()
    gc.freeze()
    return code


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    module, function = options.run
    try:
        from .commands.running import run_command

        command = getattr(import_module(f".commands.{module}", __package__), function)
        return 0 if run_command(command, options) else 1
    except ImportError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="beyondhaze",
        description="Dehaze and fog photos and videos; degrade and score photos.",
        epilog="Each command has its own --help. A bad file does not stop the rest, but the exit code is then 1.",
    )
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)
    for name, module, add_options, summary in [
        ("dehaze", "dehaze", _dehaze_options, "remove fog, haze and lamp glow"),
        ("fog", "fog", _fog_options, "add fog"),
        ("degrade", "degrade", _degrade_options, "make severely degraded training pairs"),
        ("score", "scores", _score_options, "score each photo"),
        ("compare", "scores", _compare_options, "make a table of mean scores, with a column for each folder"),
    ]:
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        command.set_defaults(run=(module, f"run_{name}"), videos=name in ("dehaze", "fog"), above_white=name == "fog")
        add_options(command)
        command.add_argument("--recursive", "-r", action="store_true", help="also take the files of all subfolders")
        if name != "degrade":
            command.add_argument("--device", default="auto", help="cpu, cuda, cuda:1, mps... (the best there is)")
    return parser


def _within(kind: Callable[[str], Any], low: float, high: float) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not low <= (value := kind(text)) <= high:
            raise argparse.ArgumentTypeError(f"must be from {low} to {high}, not {text}")
        return value

    return number


def _setting(command: argparse.ArgumentParser, flags: str, default: float | None, text: str, high: float = 1) -> None:
    text = f"{text}; 0 to {high:g}" + ("" if default is None else f" ({default:g})")
    command.add_argument(*flags.split(), type=_within(float, 0, high), default=default, metavar="X", help=text)


def _path(group: Any, flag: str, text: str, metavar: str = "PATH") -> None:
    group.add_argument(flag, type=Path, metavar=metavar, help=text)


def _file_options(
    command: argparse.ArgumentParser, file_format: str | None = None, bits: int | None = None, **extras: str
) -> None:
    """What all commands that write pictures take. ``extras`` are further pictures that they can write."""
    kinds = "a photo, a video (MP4, MOV, MKV)" if command.get_default("videos") else "a photo"
    command.add_argument("input", type=Path, metavar="INPUT", help=f"{kinds}, or a folder of them")
    command.add_argument(
        "output", type=Path, metavar="OUTPUT", help="a file, whose suffix sets the format, or a folder"
    )
    command.add_argument("--seed", type=_within(int, 0, 2**64 - 1), default=0, metavar="N", help="(0)")
    group = command.add_argument_group("output")
    for name, text in extras.items():
        _path(group, "--" + name.replace("_", "-"), f"also write {text}, to this file or folder")
    command.set_defaults(extras=list(extras))
    formats, own = ["png", "jpg", "tif", "webp", "exr"], "each photo's own"
    group.add_argument(
        "--format", choices=formats, default=file_format, help=f"of photos in a folder ({file_format or own})"
    )
    group.add_argument(
        "--bits",
        type=int,
        choices=[8, 16, 32],
        default=bits,
        help=f"for PNG and TIFF; 32 is a TIFF of linear floats ({bits or own})",
    )
    group.add_argument("--keep-gps", action="store_true", help="copy the place where each photo was taken")
    existing = group.add_mutually_exclusive_group()
    existing.add_argument("--overwrite", action="store_true", help="replace earlier results; never an input")
    existing.add_argument("--skip-existing", action="store_true", help="keep earlier results, and do the rest")


def _dehaze_options(command: argparse.ArgumentParser) -> None:
    level = "from only what the camera recorded to rebuilding what was clipped or too faint"
    _setting(command, "--generative-level --level", defaults.GENERATIVE_LEVEL, level)
    _setting(command, "--strength", 1, "how much haze to remove", defaults.MAX_STRENGTH)
    _setting(command, "--glow", 1, "how much lamp glow to remove")
    _setting(command, "--veil", 1, "how much of the veil to remove; with 0, only glow goes", defaults.MAX_VEIL)
    _setting(command, "--brightness", defaults.BRIGHTNESS, "how far to bring the mid-tones back up to the photo's")
    _setting(command, "--denoise", 1, "how much of the noise that dehazing brings out to remove")
    _setting(command, "--keep-color", 0, "how much of the haze's cast to keep")
    _path(command, "--mask", f"a mask, white where to dehaze: {_ONE_OR_EACH}")
    _path(command, "--protect", f"a mask, white where nothing may be invented: {_ONE_OR_EACH}")
    _path(command, "--painting", f"a clear picture from any model, to merge in: {_ONE_OR_EACH}")
    _sequence_option(command)
    methods = defaults.MAP_METHODS
    command.add_argument("--map-method", choices=methods, default=methods[0], help="of --map (%(default)s)")
    _file_options(
        command,
        map="the generative map",
        overlay="the map as a tint on the result",
        lost="the lost-signal mask",
        haze="the light that was removed",
        transmission="the transmission mask",
    )
    models = command.add_argument_group("models, in place of the bundled ones")
    _path(models, "--prior", "a trained prior", "FILE")
    _path(models, "--denoiser", "a trained denoiser", "FILE")
    generators = models.add_mutually_exclusive_group()
    _path(generators, "--generator", "a trained compact generator", "FILE")
    _path(generators, "--lora", "a BeyondHaze LoRA for Stable Diffusion; needs --base", "FILE")
    models.add_argument("--base", help="the LoRA's base model: a checkpoint file, diffusers folder or hub id")
    models.add_argument("--steps", type=_within(int, 1, 1000), metavar="N", help="sampling steps with a LoRA")


def _sequence_option(command: argparse.ArgumentParser) -> None:
    command.add_argument("--sequence", action="store_true", help="steady a folder's photos as a video's frames are")


def _fog_options(command: argparse.ArgumentParser) -> None:
    _setting(command, "--density", fog_options.DENSITY, "how thick the fog is")
    command.add_argument("--method", choices=fog_options.METHODS, default=fog_options.METHODS[0], help="(%(default)s)")
    command.add_argument(
        "--color", default=fog_options.COLOR, help="auto, scene, a name, '#rrggbb' or three numbers (%(default)s)"
    )
    _setting(command, "--glow", fog_options.GLOW, "halos around lamps", fog_options.MAX_GLOW)
    _setting(command, "--patchiness", fog_options.PATCHINESS, "from even fog to banks with gaps")
    _setting(command, "--ground", 0, "how low the fog lies")
    _setting(command, "--drift", 0, "how fast patches move from one frame of a video or folder to the next")
    _setting(command, "--start", 0, "the share of the scene's depth that stays clear")
    _setting(command, "--shafts", 0, "rays from the sun or a lamp, and cones under street lamps")
    _path(command, "--holdout", f"a mask, white on a subject to keep in front of the fog: {_ONE_OR_EACH}")
    _path(command, "--depth", f"a depth map or a render's depth pass, at any scale: {_ONE_OR_EACH}")
    types = fog_options.DEPTH_TYPES
    white = "white is near in disparity, and far in distance (%(default)s)"
    command.add_argument("--depth-type", choices=types, default=types[0], help=white)
    _sequence_option(command)
    _path(command, "--model", "a trained fog model, in place of the bundled one", "FILE")
    _file_options(command, transmission="the transmission mask")


def _degrade_options(command: argparse.ArgumentParser) -> None:
    drawn = f"the share that is not the scene; by default drawn as in the paper, near {defaults.PAPER_SEVERITY}"
    _setting(command, "--severity", None, drawn, defaults.MAX_SEVERITY)
    _path(command, "--light-map", f"your own light: {_ONE_OR_EACH}")
    # JPEG, or 8 bits, would erase the few levels of the scene that survive.
    _file_options(command, "png", 16, light="the light map that was used", weight="the weight map")


def _metric_options(command: argparse.ArgumentParser, metrics: list[str], formats: list[str]) -> None:
    command.add_argument(
        "--metric",
        type=lambda names: names.split(","),
        default=metrics,
        metavar="A,B",
        help=f"clipiqa, haze, psnr, ssim, or any metric of pyiqa ({','.join(metrics)})",
    )
    _path(command, "--reference", f"the clear photo that psnr and ssim need: {_ONE_OR_EACH}")
    size = "learned metrics see a square of this side; 0 for no resizing (%(default)s)"
    command.add_argument("--size", type=_within(int, 0, 4096), default=512, metavar="N", help=size)
    _path(command, "--weights", "a folder that holds ClipIQA's weights, to work offline", "FOLDER")
    command.add_argument("--format", choices=formats, default=formats[0], help="(%(default)s)")


def _score_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("input", type=Path, metavar="INPUT", help="a photo, or a folder of photos")
    _path(command, "--before", f"the unprocessed photo, to score alongside: {_ONE_OR_EACH}")
    _metric_options(command, ["clipiqa"], ["text", "csv", "markdown"])


def _compare_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("folders", type=Path, nargs="+", metavar="FOLDER", help="one method's results, or the inputs")
    _metric_options(command, _PAPER_METRICS, ["markdown", "csv"])


if __name__ == "__main__":
    sys.exit(script())
