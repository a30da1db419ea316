"""Count-Min with conservative update, on counters that take only the bits they need.

Each 64-bit word starts as 28 counters, and joins them only as their values force it to. core/compact.py has the layout.
"""

from ..core import compact as kernels
from ..core.compact_formats import SLOTS, compute_min_cell_count, compute_sharing_probability
from ..core.table_steps import CompactSteps
from ..pipeline.families import DEFAULT_FAMILY, HashFamily
from .slotted import Encoding, SlottedTable


class CompactCountMin(SlottedTable):
    """An upper bound with little error for its memory, for streams that only add. No counter overflows.

    It gains most on small counts. Large weights, such as sizes in bytes, leave space for only a few counters in a word.
    `table` is a copy with the value of every slot, and takes 32 times the sketch's memory.

    Args:
        nbytes: The maximum memory of the counts, bookkeeping included. It is rounded down to rows of 8-byte words.
        depth: The number of rows. `from_memory` defaults to 3: on a crowded table 2 has up to a fifth less error, and
            on a sparse one several times more.
        seed: As for `CountMin`.
        family: Selects a key's word in each row. Its slot in the word comes from a multiply-shift family.

    References:
        Joining counters on overflow is from SALSA (Ben Basat et al., 2021).

    Examples:
        >>> sketch = CompactCountMin(4096, seed=0)
        >>> sketch.update(["whale", "ship", "whale"], [2**62, 1, 5])
        >>> sketch["whale"] - 2**62, sketch["ship"], sketch.nbytes
        (5, 1, 4096)
    """

    _state_key = "words"
    _budget_depth = 3
    _encoding = Encoding(
        shape=(),
        nbytes=8,
        slot_count=SLOTS,
        proof="proofs/compact.md",
        steps=CompactSteps,
        add=kernels.add_conservatively,
        add_and_estimate=kernels.add_and_estimate,
        gather=kernels.gather_cells,
        merge=kernels.merge_words,
        expand=kernels.expand_words,
        compute_row_statistics=kernels.compute_row_statistics,
        takes_unrolled_rows=True,
    )

    def __init__(
        self, nbytes: int, depth: int = 4, *, seed: int | None = None, family: HashFamily | str = DEFAULT_FAMILY
    ) -> None:
        super().__init__(nbytes, depth, seed=seed, family=family)

    @staticmethod
    def compute_error_factor(total: int) -> float:
        return compute_sharing_probability(compute_min_cell_count(total))
