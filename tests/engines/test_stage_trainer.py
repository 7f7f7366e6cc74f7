"""The training loop with damaged checkpoints, 16-bit gradients and unusual networks."""

import pytest
import torch
from torch import nn

from monai_temporal.engines import Schedule, StageTrainer

CPU = torch.device("cpu")


class Shrinking(StageTrainer):
    def losses(self, batch):
        return {"loss": self.forward(batch["inputs"]).square().mean()}


def trainer(folder, epochs, *, scaled=False):
    torch.manual_seed(0)
    batches = [{"inputs": torch.randn(4, 64)}]
    made = Shrinking(nn.Linear(64, 64), batches, Schedule(epochs=epochs), device=CPU, folder=folder, mixed=False)
    made.grad_scaler = torch.GradScaler("cpu", enabled=scaled)
    return made


def trained(folder, epochs, **options):
    made = trainer(folder, epochs, **options)
    made.run()
    return made.network.weight


@pytest.mark.parametrize(
    "damage",
    [lambda whole: b"", lambda whole: whole[:9000], lambda whole: whole[:9000] + bytes(4096) + whole[13096:]],
    ids=["emptied", "cut short", "partly zeros"],
)
def test_a_damaged_checkpoint_starts_the_training_again_and_says_so(damage, tmp_path, caplog):
    trained(tmp_path, 1)
    (tmp_path / "checkpoint.pt").write_bytes(damage((tmp_path / "checkpoint.pt").read_bytes()))
    assert trained(tmp_path, 2).equal(trained(None, 2))
    assert "starts again" in caplog.text


@pytest.mark.parametrize("scaled_first", [False, True])
def test_a_checkpoint_goes_on_with_or_without_gradient_scaling(scaled_first, tmp_path):
    trained(tmp_path, 2, scaled=scaled_first)
    resumed = trainer(tmp_path, 3, scaled=not scaled_first)
    resumed.run()
    torch.testing.assert_close(resumed.network.weight, trained(None, 3))


def test_a_skipped_first_step_leaves_no_trace_in_the_momentum(monkeypatch):
    monkeypatch.setattr(torch, "empty_like", lambda tensor: torch.full_like(tensor, 1e6))  # what memory may hold
    weight = nn.Parameter(torch.zeros(3))
    optimizer = Schedule(optimizer="sgd", learning_rate=0.1).make_optimizer([(weight, 1.0)])
    scaler = torch.GradScaler("cpu")
    for slope in (float("inf"), 1.0, 1.0):
        optimizer.zero_grad()
        scaler.scale(slope * weight.sum()).backward()
        scaler.step(optimizer)
        scaler.update()
    torch.testing.assert_close(weight.detach(), torch.full((3,), -0.1 - 0.19))


def test_a_network_with_a_3d_convolution_trains_and_its_2d_ones_are_channels_last():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv3d(1, 2, 3), nn.Flatten(1, 2), nn.Conv2d(2, 2, 3))
    before = network[0].weight.clone()
    Shrinking(network, [{"inputs": torch.randn(2, 1, 3, 8, 8)}], Schedule(epochs=1), device=CPU, mixed=False).run()
    assert not network[0].weight.equal(before)
    assert network[2].weight.is_contiguous(memory_format=torch.channels_last)
