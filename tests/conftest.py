import os

import pytest

from comfy_browser import CHROMIUM, open_page
from comfy_host import running_host

# The hub's client overflows on a timeout of more than 24 days, which a machine may have set to mean "never".
os.environ["HF_HUB_ETAG_TIMEOUT"] = "600"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """In a parallel run, keep each file in one process, and all that need ComfyUI in one, so that it starts once."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("host" if "host" in item.fixturenames else item.path.stem))


@pytest.fixture(scope="session")
def host(tmp_path_factory):
    """One real ComfyUI for all the tests that need one."""
    with running_host(tmp_path_factory.mktemp("comfyui")) as host:
        yield host


@pytest.fixture(scope="module")
def page(host):
    """That ComfyUI's page, in a window of 1366x768."""
    if CHROMIUM is None:
        pytest.skip("no Chromium or Chrome on the PATH")
    with open_page(host) as page:
        yield page
