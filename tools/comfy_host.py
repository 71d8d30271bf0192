"""A real ComfyUI with the pack in it, for tests, benchmarks and making workflows.

COMFYUI_PATH names a checkout. Without it, the copy that `tools/start.py test` unpacks in .host/ is used.
COMFYUI_FLAGS replaces `--cpu`: leave it empty to use a GPU, or try `--gpu-only --force-fp16`.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import requests
import torch
import websocket

from comfy_graph import Graph, Link, Node
from start import COMFYUI, ROOT

PACK = "ComfyUI-BeyondHaze"
_PACK_PARTS = ("nodes", "beyondhaze_core", "web", "workflows", "samples")
_PATIENCE = 300
_CLIENT = "beyondhaze"


class GraphError(Exception):
    """ComfyUI refused a graph, or a node raised. The text is what the user would be shown."""


class Host:
    def __init__(self, base: Path, url: str, process: subprocess.Popen[bytes]) -> None:
        self.base, self.url, self.process = base, url, process
        self._http = requests.Session()
        self._http.trust_env = False

    def get(self, route: str) -> requests.Response:
        response = self._http.get(self.url + route, timeout=_PATIENCE)
        response.raise_for_status()
        return response

    def post(self, route: str, body: Any = None) -> requests.Response:
        return self._http.post(self.url + route, json=body, timeout=_PATIENCE)

    def log(self) -> str:
        return (self.base / "log.txt").read_text(encoding="utf-8", errors="replace")

    def model_path(self, folder: str, name: str) -> Path:
        """Where to write a file so that loaders of ``folder``, such as ``checkpoints``, list it as ``name``."""
        (self.base / "models" / folder).mkdir(parents=True, exist_ok=True)
        return self.base / "models" / folder / name

    def schema(self, node_type: str) -> dict[str, Any]:
        return self.get(f"/object_info/{node_type}").json()[node_type]

    def call(self, node_type: str, /, **inputs: Any) -> list[Any]:
        """Run one node and return all its outputs. Tensors go in and out exactly, in ComfyUI's layouts."""
        graph = Graph()
        node = graph.add(node_type, **inputs)
        return self.fetch(graph, *(node[slot] for slot in range(len(self.schema(node_type)["output"]))))

    def fetch(self, graph: Graph, *outputs: Link) -> list[Any]:
        """Run what ``outputs`` depend on and return their values: a list for a list output, None for a model."""
        graph = Graph(list(graph.nodes))
        paths = [self._scratch_file() for _ in outputs]
        savers = [graph.add("ProbeSave", value=link, path=str(path)) for link, path in zip(outputs, paths, strict=True)]
        self.wait(self.queue(graph, savers))
        values = [torch.load(path, weights_only=True) for path in paths]
        for path in paths:
            path.unlink()
        listed = [self.schema(graph.nodes[int(link.node) - 1].type)["output_is_list"][link.slot] for link in outputs]
        return [value if is_list else value[0] for value, is_list in zip(values, listed, strict=True)]

    def run(self, graph: Graph) -> dict[str, Any]:
        """Run every output node, and return what each shows, by node id."""
        return self.wait(self.queue(graph))

    def queue(self, graph: Graph, targets: list[Node] | None = None) -> str:
        """Start ``graph``, or only what ``targets`` need. Returns the job's id."""
        prompt: dict[str, Any] = {}
        for node in graph.nodes:
            inputs = self.defaults(node.type) | node.inputs
            for name, value in inputs.items():
                if isinstance(value, torch.Tensor):
                    torch.save(value, path := self._scratch_file())
                    value = Link(f"{node.id}-{name}", 0)
                    prompt[value.node] = {"class_type": "ProbeLoad", "inputs": {"path": str(path)}}
                inputs[name] = [value.node, value.slot] if isinstance(value, Link) else value
            prompt[node.id] = {"class_type": node.type, "inputs": inputs}
        return self.queue_prompt(prompt, targets and [node.id for node in targets])

    def queue_prompt(self, prompt: dict[str, Any], targets: Any = None) -> str:
        reply = self.post(
            "/prompt", {"prompt": prompt, "partial_execution_targets": targets, "client_id": _CLIENT}
        ).json()
        if reply.get("error") or reply["node_errors"]:
            faults = [error["details"] for node in reply["node_errors"].values() for error in node["errors"]]
            raise GraphError("\n".join(faults) or json.dumps(reply["error"]))
        return reply["prompt_id"]

    def wait(self, job: str) -> dict[str, Any]:
        deadline = time.monotonic() + _PATIENCE
        while not (history := self.get(f"/history/{job}").json()):
            if time.monotonic() > deadline:
                raise TimeoutError(f"ComfyUI did not finish a job:\n{self.log()[-3000:]}")
            time.sleep(0.02)
        for event, details in history[job]["status"]["messages"]:
            if event == "execution_interrupted":
                raise GraphError(f"cancelled in {details['node_type']}")
            if event == "execution_error":
                cause = RuntimeError("".join(details["traceback"]))
                raise GraphError(f"{details['exception_type']}: {details['exception_message']}") from cause
        return history[job]["outputs"]

    @contextmanager
    def progress_events(self) -> Iterator[Iterator[float]]:
        """The shares that the progress bar shows, for jobs queued in the block."""
        connection = websocket.create_connection(f"{self.url.replace('http', 'ws')}/ws?clientId={_CLIENT}", _PATIENCE)
        events = (json.loads(message) for message in connection if isinstance(message, str))
        try:
            yield (event["data"]["value"] / event["data"]["max"] for event in events if event["type"] == "progress")
        finally:
            connection.close()

    def defaults(self, node_type: str) -> dict[str, Any]:
        defaults = {}
        for name, (kind, *more) in self.schema(node_type)["input"].get("required", {}).items():
            settings = more[0] if more else {}
            choices = kind if isinstance(kind, list) else settings.get("options")
            if kind == "COMFY_DYNAMICCOMBO_V3":
                choices = [option["key"] for option in settings["options"]]
            if "default" in settings or choices or kind == "STRING":
                defaults[name] = settings.get("default", choices[0] if choices else "")
        return defaults

    def _scratch_file(self) -> Path:
        (self.base / "tensors").mkdir(exist_ok=True)
        return self.base / "tensors" / f"{uuid.uuid4().hex}.pt"


def install_pack(base: Path) -> None:
    """Copy the pack into ``base``. (A link would need special rights on Windows.)"""
    target = base / "custom_nodes" / PACK
    for part in _PACK_PARTS:
        shutil.copytree(ROOT / part, target / part)
    shutil.copy(ROOT / "__init__.py", target)


@contextmanager
def running_host(base: Path, python: str | Path = sys.executable) -> Iterator[Host]:
    """ComfyUI offline, with its folders in ``base``, which gets the pack unless it has one.

    The nodes in probes/ are added, and ``base / "elsewhere"`` is a model folder through extra_model_paths.yaml.
    """
    if not (COMFYUI / "main.py").is_file():
        raise FileNotFoundError(f"No ComfyUI in {COMFYUI}: run `python tools/start.py test`, or set COMFYUI_PATH")
    if not (base / "custom_nodes" / PACK).exists():
        install_pack(base)
    for probe in (ROOT / "tools" / "probes").glob("*.py"):
        shutil.copy(probe, base / "custom_nodes")
    for folder in ("elsewhere", "user"):
        (base / folder).mkdir(exist_ok=True)
    (base / "paths.yaml").write_text(json.dumps({"extra": {"beyondhaze": str(base / "elsewhere")}}), encoding="utf-8")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [python, COMFYUI / "main.py", "--listen", "127.0.0.1", "--port", port, "--disable-api-nodes"]
    command += os.environ.get("COMFYUI_FLAGS", "--cpu").split()
    command += ["--disable-auto-launch", "--base-directory", base, "--database-url", "sqlite:///:memory:"]
    command += ["--extra-model-paths-config", base / "paths.yaml"]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1"}
    with (base / "log.txt").open("wb") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, cwd=base, env=environment)
    try:
        host = Host(base, f"http://127.0.0.1:{port}", process)
        deadline = time.monotonic() + _PATIENCE
        while "To see the GUI go to" not in host.log():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"ComfyUI did not start:\n{host.log()[-3000:]}")
            time.sleep(0.1)
        if "IMPORT FAILED" in host.log().partition("Import times for custom nodes")[2]:
            raise RuntimeError(f"A node pack did not load:\n{host.log()[-5000:]}")
        yield host
    finally:
        process.kill()
        process.wait()
