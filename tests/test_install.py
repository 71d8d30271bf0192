"""The main job runs from each way of installing, outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import venv
import zipfile

import pytest
import torch

from beyondhaze_core.files import read_rgb
from beyondhaze_core.quality import score
from comfy_host import PACK, running_host
from start import ROOT, comfyui_requirements

SAMPLE = ROOT / "samples" / "beyondhaze_night_fog.jpg"
COMFY_CLI_OFFLINE = {
    "DO_NOT_TRACK": "1",
    "COMFY_NO_UPDATE_CHECK": "1",
    "COMFY_CLI_NO_REMOTE_REFRESH": "1",
    "COMFY_KNOWLEDGE_DISABLE": "1",
    "COMFY_WHERE": "local",
}


def run(*command, cwd=None, **variables):
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def new_python(folder):
    venv.create(folder, with_pip=True)
    return folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def pip_install(python, *arguments):
    run(python, "-m", "pip", "install", "--no-compile", *arguments)


def versions(python):
    return {p["name"]: p["version"] for p in json.loads(run(python, "-m", "pip", "list", "--format=json"))}


def assert_dehazed(image):
    assert score(image, "haze") < 0.7 * score(read_rgb(SAMPLE), "haze")


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a commit, so that a build leaves nothing in the checkout."""
    folder = tmp_path_factory.mktemp("repository")
    listing = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).is_file(), listing.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@invalid", "commit", "-m", "Copy", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, f"git+{repository.as_uri()}")
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_the_core_and_its_weights_and_nothing_else(wheel):
    files = [file for file in zipfile.ZipFile(wheel).infolist() if ".dist-info/" not in file.filename]
    assert {file.filename.split("/")[0] for file in files} == {"beyondhaze_core"}
    weights = {file.filename.split("/")[-1]: file.file_size for file in files if "/weights/" in file.filename}
    assert set(weights) == {f"{name}.safetensors" for name in ("prior", "denoiser", "generator", "fog")}
    assert sum(weights.values()) <= 25e6


def test_the_wheel_built_from_a_git_url_dehazes_outside_the_checkout(wheel, tmp_path):
    site = tmp_path / "site"
    pip_install(sys.executable, "--no-deps", "--target", site, wheel)
    elsewhere = {"cwd": tmp_path, "PYTHONPATH": str(site), "HF_HUB_OFFLINE": "1"}
    assert str(site) in run(sys.executable, "-c", "import beyondhaze_core as b; print(b.__file__)", **elsewhere)
    run(site / "bin" / "beyondhaze", "dehaze", SAMPLE, "out.png", **elsewhere)
    assert_dehazed(read_rgb(tmp_path / "out.png"))


@pytest.mark.fresh
def test_a_git_url_brings_all_that_the_command_needs(repository, tmp_path):
    python = new_python(tmp_path / "venv")
    pip_install(python, f"git+{repository.as_uri()}")
    for command in ("dehaze", "fog", "degrade"):
        run(python.with_name("beyondhaze"), command, SAMPLE, f"{command}.tif", cwd=tmp_path)
    assert_dehazed(read_rgb(tmp_path / "dehaze.tif"))
    assert "clipiqa (higher is better)" in run(python.with_name("beyondhaze"), "score", "fog.tif", cwd=tmp_path)
    shutil.rmtree(tmp_path / "venv")


@pytest.fixture(scope="module")
def registry_archive(repository, tmp_path_factory):
    python = new_python(tmp_path_factory.mktemp("comfy-cli"))
    pip_install(python, "comfy-cli==1.23.*")
    home = str(tmp_path_factory.mktemp("home"))
    run(python.with_name("comfy"), "--skip-prompt", "node", "pack", cwd=repository, HOME=home, **COMFY_CLI_OFFLINE)
    return repository / "node.zip"


@pytest.mark.fresh
@pytest.mark.parametrize("transformers", [4, 5])
def test_the_registry_archive_runs_in_a_fresh_comfyui_and_changes_no_version(registry_archive, transformers, tmp_path):
    python, pack = new_python(tmp_path / "venv"), tmp_path / "base" / "custom_nodes" / PACK
    pip_install(python, *comfyui_requirements(), f"transformers=={transformers}.*", "opencv-contrib-python-headless")
    before = versions(python)
    shutil.unpack_archive(registry_archive, pack)
    assert not (pack / "tests").exists()
    pip_install(python, "--requirement", pack / "requirements.txt")
    after = versions(python)
    assert {name: after[name] for name in before} == before
    assert not [name for name in after.keys() - before.keys() if "opencv" in name]

    score(torch.rand(1, 3, 64, 64), "clipiqa")  # The host is offline, and finds the weights in the hub's cache.
    with running_host(tmp_path / "base", python) as host:
        assert sum(name.startswith("BeyondHaze") for name in host.get("/object_info").json()) == 8
        photo = host.call("LoadImage", image=SAMPLE.name)[0]
        assert_dehazed(host.call("BeyondHazeDehaze", image=photo)[0].movedim(-1, 1))
        assert 0 < host.call("BeyondHazeScore", image=photo, metric="clipiqa")[0][0] < 1
    shutil.rmtree(tmp_path / "venv")
