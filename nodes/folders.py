"""The pack's places among ComfyUI's folders."""

import logging
import shutil
from pathlib import Path

import folder_paths

from ..beyondhaze_core.files.atomic import replacing

MODEL_FOLDER = "beyondhaze"
_SAMPLES = Path(__file__).parent.parent / "samples"


def register_model_folder() -> None:
    """Add ``models/beyondhaze`` to any folders that extra_model_paths.yaml lists under that name."""
    folder = Path(folder_paths.models_dir, MODEL_FOLDER)
    folder_paths.add_model_folder_path(MODEL_FOLDER, str(folder))
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        logging.warning("BeyondHaze could not create its model folder: %s", error)


def model_folders() -> list[Path]:
    return [Path(folder) for folder in folder_paths.get_folder_paths(MODEL_FOLDER)]


def find_model(kind: str, name: str) -> Path:
    """The file ``name`` in one of ComfyUI's folders of that ``kind``, such as ``loras``."""
    if (path := folder_paths.get_full_path(kind, name)) is None:
        raise FileNotFoundError(f"There is no file {name} in {' or '.join(folder_paths.get_folder_paths(kind))}")
    return Path(path)


def offer_samples() -> None:
    """Copy the workflows' pictures to where Load Image looks, unless a file of that name is there."""
    for sample in _SAMPLES.glob("beyondhaze_*"):
        target = Path(folder_paths.get_input_directory(), sample.name)
        if target.exists():
            continue
        try:
            with replacing(target) as draft:
                shutil.copyfile(sample, draft)
        except OSError as error:
            logging.warning("BeyondHaze could not add a sample to the input folder: %s", error)
