"""Count-Min with conservative update, on counters that store only their excess over the floor of their block.

Each block of 64 bytes starts as 224 counters, and a crowded one usually keeps 112. core/floor.py has the layout.
"""

from ..core import floor as kernels
from ..core.floor_bits import BLOCK_WORDS
from ..core.table_steps import FloorSteps
from ..pipeline.families import DEFAULT_FAMILY, HashFamily, permuted_multiply_shift
from ..runtime.errors import InvalidValueError
from .slotted import Encoding, SlottedTable


class FloorCountMin(SlottedTable):
    """The most accurate upper bound where keys outnumber counters, for streams that only add. No counter overflows.

    `CompactCountMin` is as accurate on large weights, such as sizes in bytes, and more so on a sparse table.
    `table` is a copy with the value of every slot, and takes 28 times the sketch's memory.

    Args:
        nbytes: The maximum memory of the counts, bookkeeping included. It is rounded down to rows of 64-byte blocks.
        depth: The number of rows. More than 2 tighten the guarantee, but lower the error only in a sparse table.
        seed: As for `CountMin`.
        family: Selects a key's block in each row. Its slot in the block comes from a multiply-shift family.

    References:
        The update rule is from Estan and Varghese (2002), and joining counters from SALSA (Ben Basat et al., 2021).

    Examples:
        >>> sketch = FloorCountMin(4096, seed=0)
        >>> sketch.update(["whale", "ship", "whale"], [2**62, 1, 5])
        >>> sketch["whale"] - 2**62, sketch["ship"], sketch.nbytes
        (5, 1, 4096)
    """

    _state_key = "blocks"
    _budget_depth = 2
    _encoding = Encoding(
        shape=(BLOCK_WORDS,),
        nbytes=8 * BLOCK_WORDS,
        slot_count=kernels.SLOTS,
        proof="proofs/floor.md",
        steps=FloorSteps,
        add=kernels.add_conservatively,
        add_and_estimate=kernels.add_and_estimate,
        gather=kernels.gather_cells,
        merge=kernels.merge_blocks,
        expand=kernels.expand_blocks,
        compute_row_statistics=kernels.compute_row_statistics,
    )

    def __init__(
        self, nbytes: int, depth: int = 2, *, seed: int | None = None, family: HashFamily | str = DEFAULT_FAMILY
    ) -> None:
        super().__init__(nbytes, depth, seed=seed, family=family)

    @staticmethod
    def compute_error_factor(total: int) -> float:
        cell_count = kernels.compute_min_cell_count(total)
        return permuted_multiply_shift.collision_factor(cell_count) / cell_count + 1 / (kernels.MIN_KEPT_CELLS - 1)

    def check_state(self) -> None:
        if (index := kernels.find_invalid_block(self._cells.values)) >= 0:
            position = divmod(index, self._cells.width)
            raise InvalidValueError(f"invalid state 'blocks': block {position} is not a valid encoding")
        super().check_state()
