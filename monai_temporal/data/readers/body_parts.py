"""Body Part Examined (0018,0015) as a term from a closed list, and whether it fits an anatomy."""

from __future__ import annotations

import re

# The terms of PS3.16 annex L, and their usual spellings, whose films can show each anatomy.
_FITTING = {
    "chest": "CHEST THORAX LUNG HEART RIB MEDIASTINUM STERNUM CHESTABDOMEN CHESTABDPELVIS NECKCHEST",
    "knee": "KNEE PATELLA LEG LOWERLEG LOWERLIMB EXTREMITY FEMUR THIGH TIBIA FIBULA",
}
_OTHERS = (
    "ABDOMEN ABDOMENPELVIS ANKLE ARM BREAST CALCANEUS CLAVICLE COCCYX CSPINE ELBOW FACE FINGER FOOT FOREARM HAND HEAD "
    "HIP HUMERUS JAW LSPINE LSSPINE NECK PELVIS SCAPULA SHOULDER SKULL SPINE SSPINE THUMB TLSPINE TOE TSPINE WRIST"
)
_TERMS = " ".join([*_FITTING.values(), _OTHERS]).split()


def body_part_term(text: str) -> str:
    """The known term in `text`, or empty. Of several, as in "ABDOMEN/CHEST", one that fits an anatomy is taken.

    Args:
        text: the value of Body Part Examined.
    """
    words = re.findall(r"[A-Z]+", text.upper())
    spellings = {"".join(words), *words, *(word.removesuffix("S") for word in words)}
    return next((term for term in _TERMS if term in spellings), "")


def body_part_doubt(body_part: str, anatomy: str) -> str:
    """A note if `body_part` names another part than `anatomy`, and otherwise empty.

    The tag is often wrong, so it is no reason to refuse a film.

    Args:
        body_part: the value of Body Part Examined.
        anatomy: "chest" or "knee".

    Example:
        >>> [body_part_doubt(part, "knee") for part in ("ELBOW", "LEG", "")]
        ['its header says that the body part is the elbow', '', '']
    """
    term = body_part_term(body_part)
    if not term or term in _FITTING[anatomy].split():
        return ""
    return f"its header says that the body part is the {term.lower()}"
