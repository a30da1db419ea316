"""The baselines' hash family. Their saved files do not name it, so it does not follow the default."""

from ..core.hashes import mix_and_split, pair_multiply_shift_column
from ..core.jit import Array, Word, inlined

FAMILY = "pair_multiply_shift"


@inlined
def hash_key(parameters: Array, key: Word, width: int) -> Word:
    """Return the column of an evicted key in the first row of a `RowHasher` with these parameters."""
    high, low = mix_and_split(key)
    return pair_multiply_shift_column(parameters[0, 0], parameters[0, 1], parameters[0, 2], high, low, width)
