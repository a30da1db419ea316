"""The formats of a compact word, and the tables through which kernels read them. compact.py explains the layout."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .jit import Array

SLOTS = 32
PAYLOAD_BITS = 56  # The byte above them names the format.
_CELL_COUNTS = (28, 24, 20, 16, 14, *range(12, 1, -1))
_MIN_BITS_OVER_BASE = 3  # With fewer, the base would have to move every few updates.


class Format(NamedTuple):
    cells: int
    narrow: int  # The bits of a cell that is not flagged.
    flagged: bool = False
    based: bool = False

    @property
    def spare(self) -> int:
        """The bits that are left when every field is narrow. The wide fields share them."""
        return PAYLOAD_BITS - self.cells * self.flagged - (self.cells + self.based) * self.narrow


def _generate_formats(cells: int) -> Iterator[Format]:
    """The plain format, and then those that trade narrower cells for flags, for a base, and for both."""
    even = PAYLOAD_BITS // cells
    yield Format(cells, even)
    for flagged, based in (True, False), (False, True), (True, True):
        for narrow in sorted({even - 1, even - 2, even - 3, even // 2, even // 4}, reverse=True):
            candidate = Format(cells, narrow, flagged, based)
            # Keep only formats whose wide fields gain enough bits.
            gain = candidate.spare // (flagged + based)
            if narrow >= _MIN_BITS_OVER_BASE * based and gain >= 2 + based:
                yield candidate


def map_slots_to_cells(cells: int, slots: Array) -> Array:
    """Slots are distributed evenly among a power of two of cells, whose first pairs are joined to leave `cells`.

    So with fewer cells, slots that were together stay together.
    """
    even = 1 << (cells - 1).bit_length()
    cell, joined = slots * even // SLOTS, even - cells
    return np.where(cell < 2 * joined, cell // 2, cell - joined)


def compute_min_cell_count(total: int) -> int:
    """No word has fewer cells, while no count is above `total`."""
    return next((cells for cells in _CELL_COUNTS if total.bit_length() <= PAYLOAD_BITS // cells), 1)


def compute_sharing_probability(cells: int) -> float:
    """How often two random slots are in the same one of these cells."""
    return float(np.sum((np.bincount(map_slots_to_cells(cells, np.arange(SLOTS))) / SLOTS) ** 2))


FORMATS = [form for cells in _CELL_COUNTS for form in _generate_formats(cells)]  # In order of preference.
WHOLE = len(FORMATS)  # From here on a top byte means one cell of 63 bits, so every word is valid.

_EVERY_FORMAT = [*FORMATS, Format(1, 63)]
_FORMAT_OF_BYTE = np.minimum(np.arange(256), WHOLE)

# A format's layout has five rows of bytes. CELL and START are indexed by slot, and EXTRA and BASE_SHIFT by the number
# of set flags. The row FORM has the fields on the second line.
CELL, START, EXTRA, BASE_SHIFT, FORM = range(5)
CELLS, NARROW, FLAGS, BASED, SPARE, MIN_CELL = range(6)


def _compute_layout(form: Format) -> Array:
    layout, spare = np.zeros((FORM + 1, SLOTS), np.uint8), max(form.spare, 0)
    flags, cell = form.cells * form.flagged, map_slots_to_cells(form.cells, np.arange(SLOTS))
    layout[CELL], layout[START] = cell, flags + cell * form.narrow  # The first bit, if no earlier cell is flagged.
    layout[EXTRA] = spare // np.maximum(np.arange(SLOTS) + form.based, 1)  # A wide field has this many more bits.
    layout[BASE_SHIFT] = PAYLOAD_BITS - form.based * (form.narrow + layout[EXTRA])
    min_cell_slots = SLOTS >> (form.cells - 1).bit_length()
    layout[FORM, : MIN_CELL + 1] = form.cells, form.narrow, flags, form.based, spare, min_cell_slots
    return layout


LAYOUTS = np.array([_compute_layout(form) for form in _EVERY_FORMAT])[_FORMAT_OF_BYTE]  # By top byte.
_SIZES = [form.cells for form in _EVERY_FORMAT]
FIRST_OF_SIZE = np.array([_SIZES.index(cells) for cells in _SIZES], np.uint8)[_FORMAT_OF_BYTE]
