import subprocess
import sys

import ranks_worker
import torch
from running import CHEST, QUICK, command, free_port, metrics, predictions


def torchrun(*arguments):
    port = free_port()
    launcher = ["-m", "torch.distributed.run", "--nproc_per_node=2", "--master_addr=127.0.0.1", f"--master_port={port}"]
    result = subprocess.run(
        [sys.executable, *launcher, *map(str, arguments)], capture_output=True, text=True, timeout=600
    )
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stderr


def test_two_processes_get_the_gradients_of_one_on_the_joined_batch(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torchrun(ranks_worker.__file__, tmp_path / "gradients.pt")
    torch.testing.assert_close(torch.load(tmp_path / "gradients.pt"), ranks_worker.gradients(), atol=1e-5, rtol=1e-3)


def test_two_processes_write_the_rows_of_one(chest_run, chest_manifest, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    log = torchrun(*command(CHEST, "pipeline.yaml", manifest=chest_manifest, output_dir=tmp_path, **QUICK)[1:])
    columns = ["image", "patient_id", "label", "fold"]
    assert predictions(tmp_path)[columns].equals(predictions(chest_run)[columns])
    assert metrics(tmp_path)["pooled"]["auc"]["value"] > 0.5
    assert log.count("Report: ") == 1
