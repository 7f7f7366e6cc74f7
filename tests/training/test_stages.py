"""Finished stages and checkpoints after a full disk or a power cut."""

import pytest
import torch

from monai_temporal.training.stage import StageStore
from monai_temporal.utils.weights import load_tensors, save_tensors

DAMAGE = {
    "emptied": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-500]),
    "partly zeros": lambda path: path.write_bytes(path.read_bytes()[:2000] + bytes(500) + path.read_bytes()[2500:]),
    "lost": lambda path: path.unlink(),
}
WRITERS = {
    "features.pt": lambda path: save_tensors({"features": torch.ones(2000)}, path),
    "distances.json": lambda path: path.write_text(str([0.5] * 2000)),
    "films.u8": lambda path: path.write_bytes(b"\x07" * 8000),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("checksums", [True, False])
def test_a_finished_stage_with_a_damaged_file_starts_again_and_says_so(damage, name, checksums, tmp_path, caplog):
    def stage():
        return StageStore(tmp_path).folder("stage", [], lambda folder: WRITERS[name](folder / name))

    folder = stage()
    whole = (folder / name).read_bytes()
    if not checksums:
        (folder / "done").write_text("")
    DAMAGE[damage](folder / name)
    assert (stage() / name).read_bytes() == whole
    assert "starts again" in caplog.text


@pytest.mark.parametrize("checksums", [True, False])
def test_a_whole_stage_is_not_done_again(checksums, tmp_path):
    folder = StageStore(tmp_path).folder("stage", [], lambda folder: WRITERS["features.pt"](folder / "features.pt"))
    if not checksums:
        (folder / "done").write_text("")
    StageStore(tmp_path).folder("stage", [], lambda folder: pytest.fail("it was done again"))
    assert load_tensors(folder / "features.pt")["features"].sum() == 2000


def test_a_stage_keeps_the_key_of_format_version_1(tmp_path):
    assert StageStore(tmp_path).folder("stage", [1, "a"], lambda folder: None).name == "stage-900c29a8eb67405195d9a071"
