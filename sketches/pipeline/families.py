"""Stage 2: hash families, which turn fingerprints into columns[depth, n].

A family declares what it provides, and guarantees go only as far as that. proofs/hash_families.md proves the
declarations made here.
"""

import inspect
import math
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache, partial
from typing import Any

import numpy as np

from ..core import hashes, permuted
from ..core.arithmetic import MERSENNE_61
from ..core.jit import Array
from ..core.table_steps import KeyHasher
from ..runtime.allocation import reserve_memory
from ..runtime.errors import Argument, InvalidTypeError, InvalidValueError
from ..runtime.seeds import generate_words, validate_seed
from ..runtime.user_code import call_user_function
from ..runtime.validation import validate_integer

Columns = Callable[[Array, Array, int], Array]
MAX_COLUMNS = 2**31
DEFAULT_FAMILY = "permuted_multiply_shift"
_UINT64 = np.dtype(np.uint64)


@dataclass(frozen=True, repr=False)
class HashFamily:
    """A way to draw one hash function for each row.

    Attributes:
        name: Stored with a sketch, and compared when two are merged.
        columns: `columns(parameters, fingerprints, width)`, in NumPy or numba, returns columns[depth, n] in
            0..width-1. `parameters[depth, k]` and `fingerprints[n]` are uint64.
        parameters: How many random words a row needs, or for each of them the size of its range.
        collision: A number c, or a function from the width to c, such that two keys share a column with probability
            at most c / width. Without one, sketches state no error bound.
        independence: The columns of this many keys are independent, and uniform up to rounding.
        independent_rows: Whether rows fail independently. If not, depth buys no confidence.
        random_like: Whether a row's cells may be taken as samples of one another, as calibrated bounds need.
        key_limit: Integer keys must lie in 0..key_limit-1.
        shared_parameters: This many leading parameters are equal in all rows. The other declarations must hold
            whatever their values are.
    """

    name: str
    columns: Columns
    parameters: int | tuple[int, ...]
    collision: float | Callable[[int], float] = math.inf
    independence: int = 0
    independent_rows: bool = True
    random_like: bool = False
    key_limit: int | None = None
    shared_parameters: int = 0
    is_built_in: bool = field(default=False, init=False, compare=False)

    def __post_init__(self) -> None:
        if self.key_limit is not None:
            validate_integer("key_limit", self.key_limit, 2, 2**63)

    def __repr__(self) -> str:
        return f"HashFamily({self.name!r})"

    def collision_factor(self, width: int) -> float:
        """Return the c for which two keys share a column with probability at most c / width."""
        return self.collision(width) if callable(self.collision) else self.collision

    def draw(self, seed: int, depth: int, width: int) -> RowHasher:
        """Return the hash functions of one seed. A deeper draw starts with the rows of a shallower one."""
        return RowHasher.from_parameters(self, self.draw_parameters(seed, depth), width)

    def draw_parameters(self, seed: int, depth: int, purpose: str = "columns") -> Array:
        """Return the random words of each row, as uint64[depth, k]."""
        word_count = depth * (self.parameters if isinstance(self.parameters, int) else len(self.parameters))
        draw = _draw_words if word_count < 64 else _draw_words_cached
        return draw(self.parameters, self.shared_parameters, seed, depth, purpose)

    def generate_probes(self, seed: int, count: int) -> Array:
        """Return random fingerprints that this family accepts."""
        return generate_words(seed, "probes", count) % np.uint64(self.key_limit or 2**64 - 1)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A built-in family is pickled by name, and so is the same one in another process."""
        return (as_family, (self.name,)) if self.is_built_in else super().__reduce_ex__(protocol)


def _create_built_in(*arguments: Any, **declarations: Any) -> HashFamily:
    family = HashFamily(*arguments, **declarations)
    object.__setattr__(family, "is_built_in", True)
    return family


def _draw_words(parameters: int | tuple[int, ...], shared_count: int, seed: int, depth: int, purpose: str) -> Array:
    words = _draw_independent_words(parameters, seed, depth, purpose)
    if shared_count:
        words[1:, :shared_count] = words[0, :shared_count]
    return words


def _draw_independent_words(parameters: int | tuple[int, ...], seed: int, depth: int, purpose: str) -> Array:
    if isinstance(parameters, int):
        reserve_memory(depth * parameters, 8)
        return generate_words(seed, purpose, depth * parameters).reshape(depth, -1)
    reserve_memory(depth * len(parameters), 8)
    # Three words a parameter leave a bias below 2^-128 after the remainder.
    words = generate_words(seed, purpose, 3 * depth * len(parameters)).reshape(-1, 3)
    sizes = parameters * depth
    drawn = [int.from_bytes(three.tobytes(), "little") % size for three, size in zip(words, sizes, strict=True)]
    return np.array(drawn, np.uint64).reshape(depth, -1)


_draw_words_cached = lru_cache(maxsize=2)(_draw_words)  # Shards and buckets of one seed share large parameters.


class RowHasher:
    """One random hash function for each row. `hasher(fingerprints)` returns columns[depth, n] as uint32.

    Args:
        width: Columns lie in 0..width-1.
        depth: The number of rows.
        seed: Selects the functions. Pass the sketch's own `self.seed`.
        family: The hash family, by name or as a `HashFamily`.
        purpose: Hashers of one seed are independent if their purposes differ.

    >>> RowHasher(8, 2, seed=0)(np.arange(3, dtype=np.uint64)).shape
    (2, 3)
    """

    def __init__(
        self,
        width: int,
        depth: int,
        *,
        seed: int,
        family: HashFamily | str = DEFAULT_FAMILY,
        purpose: str = "columns",
    ) -> None:
        width, depth = validate_integer("width", width, 1, MAX_COLUMNS), validate_integer("depth", depth, 1, 2**24)
        family, seed = as_family(family), validate_seed(seed)
        self._assign(family, family.draw_parameters(seed, depth, purpose), width)

    @classmethod
    def from_parameters(cls, family: HashFamily, parameters: Array, width: int) -> RowHasher:
        """Return the hasher whose row r has the uint64 words `parameters[r]`."""
        hasher: RowHasher = cls.__new__(cls)
        hasher._assign(family, parameters, width)
        return hasher

    def _assign(self, family: HashFamily, parameters: Array, width: int) -> None:
        self.family, self.parameters, self.width, self.depth = family, parameters, width, len(parameters)
        self._compute_columns = family.columns if family.is_built_in else self._compute_validated_columns

    def __call__(self, fingerprints: Array) -> Array:
        if getattr(fingerprints, "dtype", None) is not _UINT64 or fingerprints.ndim != 1:
            fingerprints = np.asarray(fingerprints).astype(_UINT64, casting="safe").reshape(-1)
        return self._compute_columns(self.parameters, fingerprints, self.width)

    def _compute_validated_columns(self, parameters: Array, fingerprints: Array, width: int) -> Array:
        """Kernels do not check indices, so the result of a user's function is validated here."""
        columns = np.asarray(call_user_function(self.family.columns, parameters.copy(), fingerprints.copy(), width))
        shape = (len(parameters), len(fingerprints))
        if columns.shape != shape or columns.dtype.kind not in "iu":
            found = f"{columns.dtype} of shape {columns.shape}"
            raise InvalidValueError(f"{self.family} returned {found}, not integers of {shape}")
        if columns.size and not 0 <= columns.min() <= columns.max() < width:
            found = f"{columns.min()}..{columns.max()}"
            raise InvalidValueError(f"{self.family} returned columns {found}, outside 0..{width - 1}")
        return np.ascontiguousarray(columns, np.uint32)

    def create_key_hasher(self) -> KeyHasher | None:
        """Return what hashes one key inside a kernel, or None if the family has no such form."""
        if self.family not in (permuted_multiply_shift, pair_multiply_shift):
            return None
        return KeyHasher(self.parameters, self.width, np.zeros((self.depth, 1), np.uint32))

    @cached_property
    def signature(self) -> int:
        """A checksum that distinguishes two user functions of the same name."""
        if self.family.is_built_in:
            return 0
        return zlib.crc32(self(self.family.generate_probes(0, 64)).tobytes())


def hash_family(parameters: int | tuple[int, ...], **declarations: Any) -> Callable[[Columns], HashFamily]:
    """Make a `HashFamily` of the decorated function.

    >>> @hash_family(parameters=1)
    ... def rotate(parameters, fingerprints, width):
    ...     return (parameters + fingerprints) % width
    >>> rotate
    HashFamily('rotate')
    """

    def decorate(columns: Columns) -> HashFamily:
        if inspect.isfunction(columns) and columns.__name__ not in columns.__globals__:
            columns.__qualname__ += ".columns"  # The family takes over the name, so pickle must look inside it.
        return HashFamily(columns.__name__, columns, parameters, **declarations)

    return decorate


def _compute_rounding_factor(values: int, width: int) -> float:
    """The collision factor of two independent uniform picks among `values`, mapped evenly onto `width` columns."""
    remainder = values % width
    return 1 + remainder * (width - remainder) / values**2


def _compute_permuted_factor(width: int) -> float:
    return _compute_rounding_factor(2**17 if width <= permuted.MAX_NARROW_WIDTH else 2**32, width)


def _compute_multiply_shift_factor(width: int) -> float:
    return 2.0 if width.bit_count() == 1 else 4 * (1 + width / 2**32)


def _hash_carter_wegman(parameters: Array, fingerprints: Array, width: int, prime: int) -> Array:
    return hashes.polynomial(parameters + np.array([1, 0], np.uint64), fingerprints, width, prime)  # a is not 0.


def _validate_prime(prime: int) -> int:
    prime = validate_integer("prime", prime, 2, MERSENNE_61)
    if prime != MERSENNE_61 and (prime >= 2**32 or any(prime % n == 0 for n in range(2, math.isqrt(prime) + 1))):
        raise InvalidValueError(t"{Argument('prime')} must be 2^61-1 or a prime below 2^32, not {prime}")
    return prime


@cache
def carter_wegman(prime: int = MERSENNE_61) -> HashFamily:
    """((a x + b) mod p) mod w with a not 0, in exact arithmetic on the integer key itself."""
    prime = _validate_prime(prime)
    columns = partial(_hash_carter_wegman, prime=prime)
    return _create_built_in(
        f"carter_wegman({prime})", columns, (prime - 1, prime), 1.0, independence=1, key_limit=prime
    )


@cache
def polynomial(k: int = 4, prime: int = MERSENNE_61) -> HashFamily:
    """A random polynomial of degree below k, mod p and then mod w: k-wise independent."""
    k, prime = validate_integer("k", k, 2, 64), _validate_prime(prime)
    columns, collision = partial(hashes.polynomial, prime=prime), partial(_compute_rounding_factor, prime)
    return _create_built_in(
        f"polynomial({k}, {prime})", columns, (prime,) * k, collision, independence=k, key_limit=prime
    )


_FACTOR_32_BITS = partial(_compute_rounding_factor, 2**32)
permuted_multiply_shift = _create_built_in(
    DEFAULT_FAMILY,
    permuted.permuted_multiply_shift,
    4,
    _compute_permuted_factor,
    2,
    random_like=True,
    shared_parameters=1,
)
pair_multiply_shift = _create_built_in(
    "pair_multiply_shift", hashes.pair_multiply_shift, 3, _FACTOR_32_BITS, 2, random_like=True
)
multiply_shift = _create_built_in("multiply_shift", hashes.multiply_shift, 1, _compute_multiply_shift_factor)
tabulation = _create_built_in("tabulation", hashes.tabulation, 8 * 256, _FACTOR_32_BITS, independence=3)
double_hashing = _create_built_in(
    "double_hashing", hashes.double_hashing, 6, _FACTOR_32_BITS, 2, independent_rows=False
)

_NAMED = {
    family.name: family
    for family in (permuted_multiply_shift, pair_multiply_shift, multiply_shift, tabulation, double_hashing)
}
_PARAMETERIZED: dict[str, Callable[..., HashFamily]] = {"carter_wegman": carter_wegman, "polynomial": polynomial}


def as_family(family: HashFamily | str) -> HashFamily:
    """A family, or its name, such as "tabulation", "carter_wegman" or "carter_wegman(2147483647)"."""
    if isinstance(family, HashFamily):
        return family
    if not isinstance(family, str):
        raise InvalidTypeError(
            t"{Argument('family')} must be a name or a HashFamily, not {family!r}; wrap a function with sk.hash_family"
        )
    if family in _NAMED:
        return _NAMED[family]
    call = re.fullmatch(r"(\w+)(?:\((\d+(?:, ?\d+)?)\))?", family)
    if not call or call[1] not in _PARAMETERIZED:
        raise InvalidValueError(
            t"{Argument('family')} must be one of {', '.join([*_NAMED, *_PARAMETERIZED])}, not {family!r}"
        )
    return _PARAMETERIZED[call[1]](*(map(int, call[2].split(",")) if call[2] else ()))
