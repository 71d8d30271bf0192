"""Train a shipped model again from its recipe in training/recipes. Needs a git clone, and the listed photos."""

import argparse
import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

RECIPES = Path(__file__).parent / "recipes"


def gather_photos(collection: Path, out: Path) -> None:
    """Copy the photos that photos.csv lists into a folder for each of its groups."""
    with (RECIPES / "photos.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    if missing := [row["file"] for row in rows if not (collection / row["file"]).is_file()]:
        raise FileNotFoundError(f"{collection} lacks {len(missing)} of the recipe's photos, such as {missing[0]}")
    for row in rows:
        target = out / row["group"] / row["name"]
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(collection / row["file"], target)


def run_stage(stage: dict[str, Any], out: Path) -> None:
    """Run the stage's command in ``out``, on the code of the commit that it was first run on."""
    code = out / "code" / f"{stage['command'].split()[-1]}-{stage['commit']}"
    if not code.exists():
        code.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out) as scratch:
            archive = Path(scratch, "code.zip")
            subprocess.run(["git", "archive", "--output", archive, stage["commit"]], cwd=RECIPES.parents[1], check=True)
            shutil.unpack_archive(archive, archive.with_suffix(""))
            archive.with_suffix("").rename(code)
    script, *arguments = stage["command"].split()
    command = [sys.executable, str(code / "training" / script), *arguments]
    # A stage with "stop_at" was ended at that step's checkpoint, whose preview is the last file to be written.
    last = out / arguments[-1] / "previews" / f"{stage.get('stop_at', -1):06d}.jpg"
    if last.exists():
        return
    with subprocess.Popen(command, cwd=out, env=os.environ | {"PYTHONPATH": str(code)}) as process:
        while process.poll() is None and not last.exists():
            time.sleep(1)
        process.terminate()
    if process.returncode and not last.exists():
        raise subprocess.CalledProcessError(process.returncode, command)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=sorted(path.stem for path in RECIPES.glob("*.json")))
    parser.add_argument("collection", type=Path, help="the folder that the paths in photos.csv start from")
    parser.add_argument("--out", type=Path, required=True, help="the same for every model; stages in it are resumed")
    parser.add_argument("--stages", nargs="+", help="run only the stages with these names")
    options = parser.parse_args()
    recipe, out = json.loads((RECIPES / f"{options.model}.json").read_text(encoding="utf-8")), options.out.resolve()
    try:
        gather_photos(options.collection, out / "photos")
        for stage in recipe["stages"]:
            if not options.stages or stage["name"] in options.stages:
                run_stage(stage, out)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
    print(out / recipe["result"])


if __name__ == "__main__":
    main()
