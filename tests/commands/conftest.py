import pytest

from beyondhaze_core.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, and gives its exit code, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        device = [] if line.startswith("degrade") else ["--device", "cpu"]
        return main([*line.split(), *map(str, more), *device]), *capsys.readouterr()

    return run
