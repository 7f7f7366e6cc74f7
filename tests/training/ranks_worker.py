"""Saves the gradients of one step of stages one and three. Under torchrun, each process has a part of the batch."""

import sys

import ignite.distributed as idist
import torch
from torch import nn

from monai_temporal.engines import EncoderSchedule, RecalibrationTrainer, StageTrainer
from monai_temporal.engines.recalibration import Student
from monai_temporal.losses import BankAlignment, PredictionLoss, RecalibrationLoss, SiTLoss
from monai_temporal.networks import RecalibrationMLP, SiT, load_encoder
from monai_temporal.utils.ranks import is_writer, joined


class UncorruptedSiT(StageTrainer):
    def losses(self, batch):
        views = batch["views"].transpose(0, 1).flatten(0, 1)
        restored, projections = self.forward(views)
        return {"loss": SiTLoss()(restored, views, projections, batch["patient"])}


def gradients():
    torch.manual_seed(0)
    batch = {
        "inputs": torch.randn(8, 6),
        "labels": torch.tensor([0, 1, 1, -1, 0, 0, 1, 0]),
        "teacher": torch.rand(8, 2, 2).softmax(dim=2),
        "trains": torch.rand(8, 2) < 0.8,
        "views": torch.rand(8, 2, 1, 16, 16),
        "patient": torch.tensor([0, 1, 2, 3, 0, 4, 5, 6]),
    }
    part = [{name: value.chunk(idist.get_world_size())[idist.get_rank()] for name, value in batch.items()}]
    student = Student(RecalibrationMLP(6, hidden=4, width=8, members=2), None, None)
    loss = RecalibrationLoss(
        PredictionLoss(), BankAlignment("mmd", torch.randn(5, 8), torch.zeros(5), 2), distillation=1
    )
    sit, schedule, cpu = SiT(load_encoder("tiny-vit", (16, 16))[0]), EncoderSchedule(epochs=1), torch.device("cpu")
    RecalibrationTrainer(student, part, schedule, loss=loss, device=cpu).run()
    UncorruptedSiT(sit, part, schedule, device=cpu, mixed=False).run()
    return {name: p.grad for name, p in nn.ModuleList([student, sit]).named_parameters() if p.grad is not None}


if __name__ == "__main__":
    with joined(torch.device("cpu")):
        found = gradients()
    if is_writer():
        torch.save(found, sys.argv[1])
