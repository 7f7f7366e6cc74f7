"""Which files a pretrained model's name stands for: a local folder, or one commit of a Hugging Face repository."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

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
    """Where a model comes from. `name` is a folder, a hub id, or ``id@revision`` with a commit, branch or tag.

    An id alone stands for its commit in `PINNED`, or else for its main branch.
    """
    if Path(name).is_dir():
        return ModelSource(name)
    repository, _, revision = name.partition("@")
    return ModelSource(repository, _commit(repository, revision or PINNED.get(repository, "main")))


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
