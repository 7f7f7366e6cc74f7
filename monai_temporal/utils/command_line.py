"""A command's words as options, with every value still as it was typed."""

from __future__ import annotations

import re
from collections.abc import Sequence

_FLAG = re.compile(r"--|-[a-zA-Z]")


def split_words(words: Sequence[str]) -> tuple[list[str], dict[str, str | None]]:
    """The words that stand alone, and the text of each ``--name value`` and ``--name=value``.

    Words are paired as ``fire`` pairs them. An option with no value has None.

    Example:
        >>> split_words(["films", "--output_dir", "2025_01", "--heatmaps", "--reader#polarity=bone_low"])
        (['films'], {'output_dir': '2025_01', 'heatmaps': None, 'reader#polarity': 'bone_low'})
    """
    alone = []
    options: dict[str, str | None] = {}
    waiting = ""
    for word in words:
        if _FLAG.match(word):
            name, equals, text = word.lstrip("-").partition("=")
            name = name.replace("-", "_").replace("::", "#")
            options[name] = text if equals else None
            waiting = "" if equals else name
        elif waiting:
            options[waiting] = word
            waiting = ""
        else:
            alone.append(word)
    return alone, options
