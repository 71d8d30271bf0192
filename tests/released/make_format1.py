"""Wrote the folder format1. It runs only in a checkout of commit 7067f29, which is version 0.1.0:

PYTHONPATH=.:training:benchmarks python PATH/TO/make_format1.py
"""

import shutil
import sys
import tempfile
from pathlib import Path

import torch
from beyondhaze_core.model_file import BUNDLED, save_model
from beyondhaze_core.resample import resize
from pinned_base import predicted_noise, write_pinned_base
from safetensors.torch import save_file
from transformers import ViTMAEConfig, ViTMAEForPreTraining

from beyondhaze_core import add_fog, dehaze, load_model
from beyondhaze_core.files import read_rgb, write_rgb
from beyondhaze_core.fog.generator import FogGenerator
from beyondhaze_core.generation.compact import CompactGenerator
from beyondhaze_core.generation.stable_diffusion import LoraGenerator
from beyondhaze_core.prior.gridnet import GridNetPrior

OUT = Path(__file__).parent / "format1"


def run(command):
    script, *arguments = (word.replace("@", f"{OUT}/") for word in command.split())
    sys.argv = [script, *arguments]
    __import__(script).main()


for source in (*BUNDLED.glob("*.safetensors"), *Path("workflows").glob("*.json")):
    shutil.copy(source, OUT / ("workflows" if source.suffix == ".json" else "") / source.name)
for name, sample, size in (
    ("night.png", "night_fog", (128, 192)),
    ("day.png", "day", (64, 96)),
    ("photos/hazy/a.png", "night_fog", (64, 96)),
    ("photos/clear/a.png", "night", (64, 96)),
):
    write_rgb(OUT / name, resize(read_rgb(f"samples/beyondhaze_{sample}.jpg"), size))

torch.manual_seed(0)
fog, gridnet = FogGenerator(2, 2), GridNetPrior(2, 2)
fog.distance = load_model(OUT / "fog.safetensors").distance
for layer in (gridnet.net.output, fog.methods["gridnet"].backbone.output):
    torch.nn.init.normal_(layer.weight, std=0.01)
for name, model in (("fog", fog), ("gridnet", gridnet), ("generator", CompactGenerator((8, 8, 8, 8, 16)))):
    save_model(model, OUT / "tiny" / f"{name}.safetensors")
sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
sizes |= {f"decoder_{name}": size for name, size in sizes.items()}
ViTMAEForPreTraining(ViTMAEConfig(**sizes, image_size=32, patch_size=8)).save_pretrained(OUT / "tiny" / "mae")
base = write_pinned_base(Path(tempfile.mkdtemp()) / "pinned-base")

run("build_pairs --hazy @photos/hazy --clear @photos/clear --out @pairs")
lora = "train_lora @pairs --steps 2 --batch 3 --crop 64 --rank 2 --accumulate 1 --lr 0.02"
run(f"{lora} --base {base} --out @trained/lora")
run(f"{lora} --base @tiny/generator.safetensors --out @trained/generator")
run("train_teacher --clear @photos/clear --base @tiny/mae --steps 2 --batch 2 --average 0.9 --out @trained/teacher")
run("train_fog @photos --start @tiny/fog.safetensors --steps 2 --fit-steps 1 --out @trained/fog")
for previews in list(OUT.rglob("previews")):
    shutil.rmtree(previews)
for model in OUT.glob("trained/fog/**/model.safetensors"):
    model.unlink()

night, day, hazy = (read_rgb(OUT / name) for name in ("night.png", "day.png", "photos/hazy/a.png"))
pictures = {
    "prior": dehaze(night, 0).image,
    "generator": dehaze(night, 1).image - dehaze(night, 0).image,
    "distance": torch.cat(load_model(OUT / "fog.safetensors").distance.estimate(day)[:2], dim=1),
    "lora": predicted_noise(LoraGenerator.load(base, OUT / "trained/lora/model.safetensors")),
}
for name in ("tiny/gridnet", "trained/teacher/model"):
    pictures[name] = dehaze(hazy, 0, prior=load_model(OUT / f"{name}.safetensors")).image
generator = load_model(OUT / "tiny/generator.safetensors")
pictures["tiny/generator"] = dehaze(hazy, 1, generator=generator).image - dehaze(hazy, 0).image
for name in ("fog", "tiny/fog"):
    model = load_model(OUT / f"{name}.safetensors")
    pictures[name] = add_fog(day, method="gridnet", glow=0, patchiness=0, model=model).image
save_file({name: picture.half().contiguous() for name, picture in pictures.items()}, OUT / "pictures.safetensors")
