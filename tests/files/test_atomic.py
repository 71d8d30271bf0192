import os
import subprocess
import sys
from pathlib import Path

import pytest

from beyondhaze_core.files.atomic import clear_drafts, creating, replacing

WRITER = """
import sys
from pathlib import Path
from beyondhaze_core.files.atomic import replacing
with replacing(Path(sys.argv[1])) as draft:
    draft.write_text("new")
    draft.with_name(".tmp-of-a-library").touch()
    print(flush=True)
    input()
"""


def paused_writer(path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writer = subprocess.Popen([sys.executable, "-c", WRITER, path], cwd=Path(__file__).parents[2], **pipes)
    writer.stdout.readline()
    return writer


def test_the_next_write_clears_a_killed_runs_draft_and_nothing_else(tmp_path):
    own = [".0123456789ab.png", ".beyondhaze-draft-notes"]
    (tmp_path / own[0]).touch(), (tmp_path / own[1] / "idea").mkdir(parents=True)
    with paused_writer(tmp_path / "live.pt") as live, paused_writer(tmp_path / "killed.pt") as killed:
        killed.kill(), killed.wait()
        assert len(list(tmp_path.iterdir())) == 4
        with replacing(tmp_path / "next.pt") as draft:
            draft.write_text("next")
        live.communicate(b"\n")
    assert sorted(path.name for path in tmp_path.iterdir()) == [*own, "live.pt", "next.pt"]
    assert (tmp_path / "live.pt").read_text() == "new"


def test_a_draft_folder_that_is_not_locked_yet_is_cleared_only_once_it_is_old(tmp_path):
    (drafts := tmp_path / f".beyondhaze-draft-{'0' * 32}").mkdir()
    clear_drafts(tmp_path)
    assert drafts.exists()
    os.utime(drafts, (0, 0))
    clear_drafts(tmp_path)
    assert not drafts.exists()


@pytest.mark.parametrize("hard_links", [True, False])
def test_creating_keeps_a_file_that_appeared_meanwhile(tmp_path, monkeypatch, hard_links):
    def unsupported(*_):
        raise PermissionError

    if not hard_links:
        monkeypatch.setattr(Path, "hardlink_to", unsupported)
    with pytest.raises(FileExistsError), creating(tmp_path / "a") as slow:
        slow.write_text("slow")
        with creating(tmp_path / "a") as quick:
            quick.write_text("quick")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["quick"]
