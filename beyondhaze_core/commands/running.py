"""What every command shares: the device, messages, and going on after a bad file."""

import gc
import logging
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from tqdm import tqdm

from ..files.photo import notes
from ..imaging.memory import ADVICE, is_out_of_memory


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"--device {name} cannot be used: {str(error).splitlines()[0]}") from error


def say(message: str, to_output: bool = False) -> None:
    """Print without breaking a progress bar, and without failing on a name that the stream cannot encode."""
    stream = sys.stdout if to_output else sys.stderr
    encoding = stream.encoding or "utf-8"
    tqdm.write(message.encode(encoding, "backslashreplace").decode(encoding), stream)


class _NotePrinter(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (note := record.getMessage()) not in self._said:
            self._said.add(note)
            say(f"note: {note}")


def run_command(command: Callable[[Namespace], bool], options: Namespace) -> bool:
    """Whether all went well. Prints each note about the files once, and any error that ends the command."""
    printer = _NotePrinter()
    notes.addHandler(printer)
    try:
        with Failures().noted(""):
            return command(options)
        return False
    finally:
        notes.removeHandler(printer)


def start_work(photos: int) -> tqdm:
    """Call once the models are loaded. Gives a progress bar, which shows only on a terminal."""
    if not gc.isenabled():  # See `cli.script`.
        gc.freeze()
        gc.enable()
    layout = "{l_bar}{bar}| {elapsed}, {remaining} left"
    return tqdm(total=photos, disable=None, leave=False, miniters=0, smoothing=0, bar_format=layout)


class Failures:
    def __init__(self) -> None:
        self.count = 0

    @contextmanager
    def noted(self, subject: object) -> Iterator[None]:
        """Report an error in the block as being about ``subject``, and carry on after it."""
        try:
            yield
        except (OSError, ValueError, ImportError, FloatingPointError, RuntimeError, MemoryError) as error:
            self.count += 1
            cause = ADVICE if is_out_of_memory(error) else str(error) or type(error).__name__
            say(f"error: {cause}" if str(subject) in cause else f"error: {subject}: {cause}")
