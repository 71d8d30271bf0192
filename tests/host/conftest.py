import pytest

from comfy_host import running_host


@pytest.fixture(scope="session")
def host(tmp_path_factory):
    """One real ComfyUI for all the tests in this folder."""
    with running_host(tmp_path_factory.mktemp("comfyui")) as host:
        yield host
