"""LoRA runs that version 0.1.0 began."""

from pathlib import Path

from data.pair_set import INDEX
from engine.folder_settings import RUN_RECORD, check_record, fingerprint


def check_format1_run(out: Path, base: Path, pairs: Path, sets: list[str], rank: int) -> None:
    """Such a run recorded these four settings alone, and knew its base only by name."""
    if (out / "recipe.json").exists() and not (out / RUN_RECORD).exists():
        settings = {"base": base.name, "pairs": fingerprint(pairs / INDEX), "sets": sets, "rank": rank}
        check_record(out / "recipe.json", settings)
