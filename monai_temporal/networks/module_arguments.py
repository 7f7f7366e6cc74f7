"""Working out the arguments that a ready module was built with. The caller has to check the answer."""

from __future__ import annotations

import inspect
from functools import partial
from typing import Any

import torch
from monai.networks.nets import ResNet
from torch import nn

from monai_temporal.utils.errors import InputError

_UNKNOWN = object()


def find_arguments(module: nn.Module, *, guess: bool = False) -> dict[str, Any]:
    """The arguments of the module's constructor. Each is the attribute of its name, or else is left at its default.

    Args:
        module: the ready module.
        guess: where there is no such attribute, read the usual arguments, such as ``in_channels``, off the layers.

    Raises:
        InputError: an argument has neither a value nor a default.
    """
    from_layers = _read_layers(module) if guess else {}
    arguments: dict[str, Any] = {}
    for parameter in _parameters(type(module)):
        if parameter.name == "pretrained" and parameter.default is True:
            arguments["pretrained"] = False  # the module's own weights are kept, so nothing need be downloaded
            continue
        value = _read_attribute(module, parameter)
        if value is _UNKNOWN:
            value = from_layers.get(parameter.name, _UNKNOWN)
        if value is not _UNKNOWN:
            arguments[parameter.name] = value
        elif parameter.default is parameter.empty:
            raise InputError(f"{type(module).__name__} has no attribute that holds its argument `{parameter.name}`")
    return arguments


def _parameters(kind: type) -> list[inspect.Parameter]:
    """The constructor's named parameters. If it takes ``**kwargs``, also those that its parent can't do without."""
    _, *parameters = inspect.signature(kind.__init__).parameters.values()  # type: ignore[misc]
    named = {one.name: one for one in parameters if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)}
    named.pop("device", None)
    named.pop("dtype", None)
    parent = kind.__mro__[1]
    if issubclass(parent, nn.Module) and any(one.kind is one.VAR_KEYWORD for one in parameters):
        for inherited in _parameters(parent):
            if inherited.name in ("spatial_dims", "in_channels", "out_channels", "num_classes"):
                named.setdefault(inherited.name, inherited)
    return list(named.values())


def _read_attribute(module: nn.Module, parameter: inspect.Parameter) -> Any:
    """Often the attribute of an argument's name is what was made of the argument: `bias=True` makes a tensor."""
    value = getattr(module, parameter.name, _UNKNOWN)
    default = parameter.default
    if value is _UNKNOWN or inspect.ismethod(value):
        return _UNKNOWN
    if isinstance(default, bool) and (value is None or isinstance(value, torch.Tensor | nn.Module)):
        return value is not None and not isinstance(value, nn.Identity)
    if isinstance(value, torch.Tensor):
        return _UNKNOWN
    if not isinstance(value, nn.Module):
        return value
    if isinstance(value, nn.Dropout | nn.Dropout2d) and "Module" not in str(parameter.annotation):
        return value.p
    if default is parameter.empty or default is None or isinstance(default, nn.Module):
        return value
    return _UNKNOWN


def _read_layers(module: nn.Module) -> dict[str, Any]:
    """The arguments that most networks have, by the names that MONAI and torchvision give them."""
    found: dict[str, Any] = {"spatial_dims": 2}
    layers = [layer for layer in module.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    if layers:
        found["in_channels"] = layers[0].weight.shape[1]
        found["out_channels"] = layers[-1].weight.shape[0]
        found["num_classes"] = found["out_channels"]
    if type(module) is ResNet:
        found |= _read_resnet(module)
    return found


def _read_resnet(resnet: Any) -> dict[str, Any]:
    """MONAI's ResNet keeps few of its arguments, and functions such as ``resnet18`` give no class of their own."""
    stages = [resnet.layer1, resnet.layer2, resnet.layer3, resnet.layer4]
    return {
        "block": type(resnet.layer1[0]),
        "layers": [len(stage) for stage in stages],
        "block_inplanes": [stage[0].conv1.out_channels for stage in stages],
        "n_input_channels": resnet.conv1.in_channels,
        "conv1_t_size": resnet.conv1.kernel_size,
        "conv1_t_stride": resnet.conv1.stride,
        "shortcut_type": "A" if isinstance(resnet.layer2[0].downsample, partial) else "B",
        "feed_forward": resnet.fc is not None,
    }
