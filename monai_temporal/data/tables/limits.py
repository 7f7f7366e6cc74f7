"""The largest table that is read."""

from __future__ import annotations

from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import StrPath

MAX_ROWS = 1_000_000
MAX_VISITS = 512
MAX_CELLS = 40_000_000
MAX_COLUMNS = 16_384
MAX_LINES = 2**20  # with title rows and empty rows: a whole sheet
MAX_BYTES = 256 * 2**20
MAX_ROW_BYTES = 2**20
HEADER_ROWS = 100  # the header is one of a table's first rows


def require_at_most(name: StrPath, count: int, limit: int, what: str) -> None:
    """Refuse a table that is past a limit.

    Args:
        name: what the message calls the table.
        count: how many it has.
        limit: how many it may have.
        what: the things that are counted, such as "rows".
    """
    if count > limit:
        raise InputError(f"{name}: more than {limit:,} {what}, which is the limit. Split the table, or trim it.")
