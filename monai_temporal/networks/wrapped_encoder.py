"""What encoders around somebody else's network have in common: they learn its shapes and its blocks by running it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import ExitStack

import torch
from torch import nn

from monai_temporal.networks.encoder import Encoder


def trial_images(size: Sequence[int], channels: int = 1) -> torch.Tensor:
    """Two images of noise (2, channels, rows, columns), always the same. The global random state is not used.

    Args:
        size: their rows and columns.
        channels: their number of channels.
    """
    generator = torch.Generator().manual_seed(0)
    return torch.rand(2, channels, *size, generator=generator)


class WrappedEncoder(Encoder):
    """An encoder that holds a network as it is. A subclass writes `forward`, and calls :meth:`measure` once.

    Args:
        network: the network.
        mean: what :meth:`normalise` subtracts, for each channel that the network takes.
        std: what it then divides by.
    """

    def __init__(self, network: nn.Module, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__(channels=0, stride=0, mean=mean, std=std)
        self.network = network
        self.stage_names: list[list[str]] = []

    def measure(self, size: Sequence[int]) -> None:
        """Run the network, to set `channels`, `stride` and `has_grid`, and to find its stages.

        Args:
            size: the images' rows and columns.
        """
        called: list[nn.Module] = []
        self.network.eval()
        with ExitStack() as hooks, torch.no_grad():
            for module in self.network.modules():
                hooks.enter_context(module.register_forward_pre_hook(lambda layer, _: called.append(layer)))
            _, grid = self(trial_images(size))
        self.network.train()
        _, self.channels, rows, columns = grid.shape
        self.stride = math.ceil(max(size[0] / rows, size[1] / columns))
        self.has_grid = rows * columns > 1
        self.stage_names = _group_into_stages(self.network, called)

    def stages(self) -> list[nn.Module]:
        stages = [nn.ModuleList(self.network.get_submodule(name) for name in names) for names in self.stage_names]
        in_stages = set(nn.ModuleList(stages).parameters())
        others = [parameter for parameter in self.network.parameters() if parameter not in in_stages]
        stages[0].append(nn.ParameterList(others))  # such as a class token, or a table of positions
        return list(stages)


def _group_into_stages(network: nn.Module, called: list[nn.Module]) -> list[list[str]]:
    """The names of each stage's modules, from the input to the output.

    A stage is a block with weights, and the norms, activations and pooling that follow it. Blocks that never ran count
    as part of the stem.
    """
    first_call: dict[nn.Module, int] = {}
    for position, module in enumerate(called):
        first_call.setdefault(module, position)

    start = {}
    stem = []
    for name, block in _split_into_blocks("", network, _count_weights(network)):
        positions = [first_call[module] for module in block.modules() if module in first_call]
        if positions:
            start[name] = min(positions)
        else:
            stem.append(name)

    stages = [stem]
    stem_has_weights = False
    for name in sorted(start, key=start.__getitem__):
        has_weights = _count_weights(network.get_submodule(name)) > 0
        if has_weights and stem_has_weights:
            stages.append([])
        stages[-1].append(name)
        stem_has_weights = stem_has_weights or has_weights
    return stages


def _split_into_blocks(name: str, module: nn.Module, all_weights: int) -> list[tuple[str, nn.Module]]:
    """Take `module` apart while it holds a list of layers, or more than half of the network's weights."""
    holds_list = any(isinstance(part, nn.ModuleList) for part in module.modules())
    weights_in_children = sum(_count_weights(child) for child in module.children())
    if not holds_list and weights_in_children <= all_weights / 2:
        return [(name, module)]
    blocks = []
    for child_name, child in module.named_children():
        full_name = f"{name}.{child_name}" if name else child_name
        blocks += _split_into_blocks(full_name, child, all_weights)
    return blocks


def _count_weights(module: nn.Module) -> int:
    """The entries of matrices and kernels. Biases and norms don't count."""
    return sum(parameter.numel() for parameter in module.parameters() if parameter.ndim > 1)
