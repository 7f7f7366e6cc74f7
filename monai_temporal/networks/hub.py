"""Reading a pretrained model by its name: a local folder, or one commit of a Hugging Face repository."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch

from monai_temporal.utils.errors import InputError

PINNED = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "google-bert/bert-base-uncased": "86b5e0934494bd15c9632b12f734a8a67f723594",
    "google/vit-base-patch16-224": "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
    "microsoft/resnet-18": "65a5785d9156231087c481e0c7dd33a5ff6f7e3e",
}
"""The commits of the presets' models, so that a change on the hub changes nobody's results."""


class ModelSource(NamedTuple):
    """A folder or a repository's id, and the repository's commit."""

    location: str
    revision: str | None = None


def find_model(name: str) -> ModelSource:
    """Where a model comes from.

    Args:
        name: a folder, a hub id, or ``id@revision`` with a commit, branch or tag. An id alone stands for its commit in
            `PINNED`, or else for its main branch.
    """
    if Path(name).is_dir():
        return ModelSource(name)
    repository, _, revision = name.partition("@")
    if not revision:
        revision = PINNED.get(repository, "main")
    return ModelSource(repository, _commit(repository, revision))


def load_hub_model(name: str, *, vision: bool = False) -> Any:
    """A ``transformers`` model whose weights all came from `name`. Left alone, it would fill gaps at random.

    Args:
        name: as for :func:`find_model`.
        vision: expect a model that takes pictures. Of a model of pictures and text, load only the vision tower.
    """
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    location, revision = find_model(name)
    with _loading(name):
        config = transformers.AutoConfig.from_pretrained(location, revision=revision, trust_remote_code=False)
        if vision:
            config = getattr(config, "vision_config", config)
            _check_takes_pictures(config)
        model, report = transformers.AutoModel.from_pretrained(
            location,
            config=config,
            revision=revision,
            trust_remote_code=False,
            dtype=torch.float32,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
        )
    misfits = [key for key in report["missing_keys"] if "pooler" not in key and "mask_token" not in key]
    misfits += [key for key, *_ in report["mismatched_keys"]]
    if misfits:
        raise InputError(
            f"{name}: the weights don't fit the network: {len(misfits)} tensors are missing or of another shape "
            f"(such as {min(misfits)})"
        )
    return model.eval()


def load_tokenizer(name: str) -> Any:
    """The tokenizer from the same revision as :func:`load_hub_model`'s weights.

    Args:
        name: as for :func:`find_model`.
    """
    from transformers import AutoTokenizer

    location, revision = find_model(name)
    return AutoTokenizer.from_pretrained(location, revision=revision, trust_remote_code=False)


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub client, safetensors and transformers share no narrower base class
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"can't load the pretrained model {name}: {cause}") from None


def _check_takes_pictures(config: Any) -> None:
    """The model's class says so, before any weights are downloaded."""
    from transformers import MODEL_MAPPING

    if type(config) not in MODEL_MAPPING:
        raise InputError(f"transformers can't build a {config.model_type} model on its own")
    forward = getattr(MODEL_MAPPING[type(config)], "forward", None)
    if forward is None or "pixel_values" not in inspect.signature(forward).parameters:
        raise InputError(f"expected a model that takes pictures, got one of type {config.model_type}")


@cache
def _commit(repository: str, revision: str) -> str:
    """A branch is looked up once, so that all files come from one commit. Offline, the local cache answers."""
    from huggingface_hub import hf_hub_download

    if re.fullmatch("[0-9a-f]{40}", revision):
        return revision
    try:
        return Path(hf_hub_download(repository, "config.json", revision=revision)).parent.name
    except Exception as error:  # the hub client's errors and its HTTP library's share no narrower base class
        cause = str(error).splitlines()[0]
        raise InputError(
            f"can't load the pretrained model {repository}: it is no folder, and the hub has not given it: {cause}"
        ) from None
