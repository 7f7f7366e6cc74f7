"""Turn the many spellings of a projection into a few codes, and say which are not frontal."""

from __future__ import annotations

import re
import unicodedata

_FRONTAL = {
    "PA": r"PA|P A|POSTERO ?ANTERIOR|POSTERIOR ANTERIOR",
    "AP": r"AP|A P|ANTERO ?POSTERIOR|ANTERIOR POSTERIOR",
}
_LATERAL_WORD = r"LAT|[LR]LAT|LATERAL[E]?|(MEDIO|LATERO)(LATERAL|MEDIAL)|PROFIL|PERFIL|SEITLICH"
_LATERAL_CODES = {"L", "LL", "RL", "ML", "LM"}  # Too short to be trusted inside a longer text.
_OBLIQUE_WORD = r"[LR][APL]O|OBL|OBLI(QUE|QUA|CUA)|SCHR(Ä|AE|A)G"
_SKYLINE_WORD = r"SKYLINE|SUNRISE|SUNSET|MERCHANTS?|LAURIN|SETTEGAST|HUGHSTON|TANGENTIAL|DEFILE"
_AXIAL_WORD = r"AXIALE?|INFERO ?SUPERIOR|SUPERO ?INFERIOR"
_REFUSED = {
    "LL": "a lateral view",
    "RL": "a lateral view",
    "LATERAL": "a lateral view",
    "OBLIQUE": "an oblique view",
    "SKYLINE": "a skyline view",
    "AXIAL": "an axial view",
}


def view_code(text: str) -> str:
    """``PA``, ``AP``, ``LL``, ``RL``, ``LLD``, ``RLD``, ``LATERAL``, ``OBLIQUE``, ``SKYLINE``, ``AXIAL`` or empty.

    Args:
        text: a projection in any spelling, from a header or a table.
    """
    capitals = unicodedata.normalize("NFKC", text).upper().replace("É", "E")
    words = " ".join(re.findall(r"[A-ZÄ]+", capitals))
    if words in ("LL", "RL", "LLD", "RLD"):
        return words
    frontal = [code for code, pattern in _FRONTAL.items() if _has(pattern, words)]
    names_a_frontal = bool(frontal) or _has("FRONTAL|FACE", words)
    several = _has("AND|WITH|VIEWS", words)  # "PA and lateral" names a study, not this film.
    # A lateral decubitus film is a frontal one of a patient who lies on one side.
    lateral = words in _LATERAL_CODES or (_has(_LATERAL_WORD, words) and "DECUB" not in words)
    if _has(_OBLIQUE_WORD, words):
        # "AP oblique" is one projection, and "AP/oblique" or "AP LAT OBL" a list of them.
        listed = names_a_frontal and (lateral or re.search("[/,+&]", text))
        return "" if several or listed else "OBLIQUE"
    if lateral or _has(_SKYLINE_WORD, words):
        if several or names_a_frontal:
            return ""
        return "LATERAL" if lateral else "SKYLINE"
    if _has(_AXIAL_WORD, words) and not (several or names_a_frontal):  # "AP axial" is frontal, with a tilted tube.
        return "AXIAL"
    return frontal[0] if len(frontal) == 1 else ""


def refused_view(view: str) -> str:
    """Why a view is no frontal one. Empty for a frontal, unknown or missing one.

    Args:
        view: a projection in any spelling, from a header or a table.

    Example:
        >>> [refused_view(view) for view in ("LL", "RAO", "sunrise", "PA", "")]
        ['a lateral view', 'an oblique view', 'a skyline view', '', '']
    """
    return _REFUSED.get(view_code(view), "")


def _has(pattern: str, words: str) -> bool:
    return re.search(rf"\b({pattern})\b", words) is not None
