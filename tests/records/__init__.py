"""One record per op. The generic tests run on all of them, so a new op needs only its record."""

import pytest

from . import blocks, inplace, sequences, shifts, video, windows

COPYING = [*shifts.RECORDS, *video.RECORDS, *blocks.RECORDS, *windows.RECORDS, *sequences.RECORDS]
IN_PLACE = inplace.RECORDS
ALL = [*COPYING, *IN_PLACE]
BY_NAME = {record.name: record for record in ALL}


def each(records):
    """Runs a test once for each of `records`, as its argument `op`."""
    return pytest.mark.parametrize("op", records, ids=lambda record: record.name)
