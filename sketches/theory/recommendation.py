"""Selection of a sketch and a size for given requirements."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..core.filtered import ENTRY_COUNT
from ..models import Model, parse_model
from ..pipeline.families import MAX_COLUMNS, pair_multiply_shift, permuted_multiply_shift
from ..runtime import formatting
from ..runtime.errors import Argument, InvalidValueError
from ..runtime.formatting import format_confidence
from ..runtime.validation import validate_choice, validate_fraction, validate_integer
from ..saving.registry import get_kind
from . import sizing
from .tails import RowBounds

BYTES_PER_RANK = 128  # Four entries of a FilteredSpaceSaving for each key that is to be ranked accurately.
_MIN_TOP_BYTES, _MAX_TOP = 16_384, 2**24
_EXACT_ENTRY_BYTES = 32  # A 64-bit key and count in a half-full hash table.


@dataclass(frozen=True, repr=False)
class Recommendation:
    """A sketch whose error is at most `epsilon` times `norm` with the confidence asked for. `build()` makes one.

    `params` are its constructor's arguments. `width`, `depth` and `dtype` are None unless it is a table.
    """

    sketch: Any
    model: Model
    params: dict[str, Any] = field(hash=False)
    nbytes: int
    epsilon: float
    norm: str
    confidence: float
    reason: str
    reversed_by: str

    @property
    def width(self) -> int | None:
        """The number of cells in a row."""
        return self.params.get("width")

    @property
    def depth(self) -> int | None:
        """The number of rows."""
        return self.params.get("depth")

    @property
    def dtype(self) -> str | None:
        """The type of a cell."""
        return self.params.get("dtype")

    def build(self, seed: int | None = None) -> Any:
        """Return an empty sketch of this kind and shape."""
        return self.sketch(seed=seed, **self.params)

    def _get_summary(self) -> dict[str, str]:
        return {
            "memory": formatting.format_bytes(self.nbytes),
            "error": f"at most {self.epsilon:.3g} × {self.norm}, with probability {format_confidence(self.confidence)}",
            "why": self.reason,
            "reconsider": self.reversed_by,
        }

    def _format_title(self) -> str:
        return f"{self.sketch.kind}({', '.join(f'{name}={value!r}' for name, value in self.params.items())})"

    def __repr__(self) -> str:
        return formatting.format_text_summary(self._format_title(), self._get_summary())

    def _repr_html_(self) -> str:
        return formatting.format_html_summary(self._format_title(), self._get_summary())


class _Choice(NamedTuple):
    kind: str  # The sketches import this package, so they are named here and resolved through the registry.
    norm: str
    reason: str
    reversed_by: str


def _choose_kind(model: Model, merge: bool, upper_bound: bool, norm: str) -> _Choice:
    if norm == "L2":
        if upper_bound:
            raise InvalidValueError(
                "no sketch here gives both an upper bound and an error in the L2 norm; drop one of the two"
            )
        return _Choice(
            "CountSketch",
            "L2",
            "Random signs make the other keys cancel, so the error follows L2, in any model.",
            "If a few keys hold most of the mass, L2 is near L1, and CountMin needs far fewer cells for that error.",
        )
    if model is Model.GENERAL_TURNSTILE and upper_bound:
        return _Choice(
            "SplitCountMin",
            "gross traffic",
            "Counts can be negative, so only separate tables for additions and removals give a certain upper bound.",
            "If gross traffic is many times the L1 norm, the interval is too wide to use: give up the certain bound.",
        )
    if model is Model.GENERAL_TURNSTILE:
        return _Choice(
            "CountMin",
            "L1",
            "Counts can be negative, so the median is read, at the best depth by the exact binomial tail.",
            "If most counts have one sign, or L2 is below L1 / √width, CountSketch errs less: ask for norm='L2'.",
        )
    if model is Model.STRICT_TURNSTILE:
        return _Choice(
            "CountMin",
            "the total",
            "No count is negative, so the minimum stays an upper bound, and its error follows the net total.",
            "If a query raises ModelViolation, or removals can arrive before their additions, the model is general.",
        )
    if merge:
        return _Choice(
            "CountMin",
            "the total",
            "Linear tables merge to exactly the one-pass table, and subtract.",
            "If a merge need only stay an upper bound, ConservativeCountMin merges too, and errs less.",
        )
    return _Choice(
        "ConservativeCountMin",
        "the total",
        "Nothing is removed, so conservative update keeps Count-Min's guarantee and is never less accurate.",
        "If you need removals, differences or exact merges, use CountMin; if memory is tight, FloorCountMin; "
        "if you need the heaviest keys themselves, pass top=.",
    )


def _choose_cell_type(gross: int | None, is_signed: bool) -> str:
    """The narrowest cell that all the traffic fits in."""
    names = ("int8", "int16", "int32") if is_signed else ("uint8", "uint16", "uint32")
    return next((name for name in names if gross is not None and gross <= np.iinfo(name).max), "int64")


def _recommend_top_list(
    top: int, epsilon: float | None, nbytes: int | None, delta: float, confidence: float
) -> Recommendation:
    if epsilon is None:
        budget = max(_MIN_TOP_BYTES, BYTES_PER_RANK * top) if nbytes is None else nbytes
        sketch = get_kind("FilteredSpaceSaving").from_memory(budget)
        if sketch.capacity < top:
            raise InvalidValueError(
                t"{Argument('nbytes', nbytes)} holds {sketch.capacity:,} keys, fewer than top={top:,}"
            )
        bucket_count = sketch.capacity // ENTRY_COUNT
        collision_probability = pair_multiply_shift.collision_factor(bucket_count) / bucket_count
        params, error = (
            {"nbytes": sketch.nbytes},
            min(1 / ENTRY_COUNT, collision_probability / (ENTRY_COUNT - 1) / delta),
        )
        reason = "It ranks the heaviest keys accurately. Its own certain bounds are far below this worst case."
        reversed_by = "If every key above a share of the total must be listed whatever the stream, pass epsilon=."
    else:
        capacity = max(top, math.ceil(1 / validate_fraction("epsilon", epsilon)) - 1)
        sketch, params, error = get_kind("SpaceSaving")(capacity), {"capacity": capacity}, 1 / (capacity + 1)
        _check_budget(sketch.nbytes, nbytes, epsilon)
        reason = "On every stream it lists each key above this share of the total, and errs by no more."
        reversed_by = "If an accurate ranking matters more than the worst case, omit epsilon=."
    cost = sketch.nbytes, error, "the total", confidence
    return Recommendation(type(sketch), Model.CASH_REGISTER, params, *cost, reason, reversed_by)


def _check_budget(size: int, nbytes: int | None, epsilon: float | None) -> None:
    if nbytes is not None and size > nbytes:
        raise InvalidValueError(
            t"{Argument('epsilon', epsilon)} needs {size:,} bytes, over nbytes={nbytes:,}; give only one of the two"
        )


def recommend(
    model: str = "cash_register",
    *,
    epsilon: float | None = None,
    nbytes: int | None = None,
    confidence: float = 0.99,
    queries: int = 1,
    merge: bool = False,
    upper_bound: bool = False,
    norm: str = "L1",
    gross: int | None = None,
    distinct: int | None = None,
    top: int | None = None,
) -> Recommendation:
    """The sketch, shape and cell type for a need, with the reason, and the evidence that would reverse the choice.

    Args:
        model: The stream model.
        epsilon: The required error, as a fraction of the norm. The smallest table that proves it is chosen.
        nbytes: A memory budget. Alone, it gets the table with the least proved error; with `epsilon`, it is a limit.
        confidence: The probability that the error bound holds.
        queries: The confidence is to hold for this many keys at once.
        merge: Whether shards must merge to exactly the one-pass table.
        upper_bound: Whether a bound above the truth must be certain.
        norm: "L1" or "L2": what `epsilon` is a fraction of.
        gross: At most this much traffic, as the sum of the sizes of all weights, will come. It allows narrow cells.
        distinct: About this many keys will come. It shows whether an exact map would be smaller.
        top: The number of heaviest keys to list. It needs neither `epsilon` nor `nbytes`.

    Raises:
        ValueError: If no sketch meets the requirements.

    Examples:
        >>> choice = recommend(epsilon=0.005, confidence=0.98, merge=True, gross=10**9)
        >>> choice.sketch.__name__, choice.depth, choice.width, choice.dtype
        ('CountMin', 4, 532, 'uint32')
    """
    if epsilon is None and nbytes is None and top is None:
        raise InvalidValueError("give the required error as epsilon=, or a memory budget as nbytes=")
    stream_model = parse_model(model)
    choice = _choose_kind(stream_model, merge, upper_bound, validate_choice("norm", norm, ("L1", "L2")))
    tables = 2 if choice.kind == "SplitCountMin" else 1
    delta = (1 - validate_fraction("confidence", confidence)) / validate_integer("queries", queries, 1, 2**64) / tables
    if top is not None:
        if stream_model is not Model.CASH_REGISTER or merge or norm != "L1":
            raise InvalidValueError(
                t"{Argument('top', top)} needs the cash register model and the L1 norm, and its shards do not merge to "
                t"exactly the one-pass sketch; RangeSketch.heavy_hitters does, and takes removals of integer keys"
            )
        return _recommend_top_list(validate_integer("top", top, 1, _MAX_TOP), epsilon, nbytes, delta, confidence)
    is_signed = tables == 1 and (choice.kind == "CountSketch" or stream_model is not Model.CASH_REGISTER)
    dtype = _choose_cell_type(None if gross is None else validate_integer("gross", gross, 0, 2**63 - 1), is_signed)
    cell_bytes = tables * np.dtype(dtype).itemsize
    uses_median = choice.kind == "CountSketch" or (stream_model is Model.GENERAL_TURNSTILE and tables == 1)
    power = 2 if choice.kind == "CountSketch" else 1

    def compute_error(width: int, depth: int) -> float:
        rows = RowBounds(width, depth, permuted_multiply_shift.collision_factor(width))
        return (rows.compute_median_error(delta) if uses_median else rows.compute_minimum_error(delta)) ** (1 / power)

    depths = range(1, 200, 1 + uses_median)
    budget = math.inf if nbytes is None else validate_integer("nbytes", nbytes, cell_bytes, 2**40)
    if epsilon is None:
        shapes = [(min(int(budget // (cell_bytes * depth)), MAX_COLUMNS), depth) for depth in depths]
        width, depth = min((shape for shape in shapes if shape[0]), key=lambda shape: compute_error(*shape))
    else:
        epsilon = validate_fraction("epsilon", epsilon)
        inverse_probabilities = {depth: min(compute_error(1, depth) / epsilon, 1e100) ** power for depth in depths}
        depth = min(depths, key=lambda depth: depth * math.ceil(inverse_probabilities[depth]))
        width = sizing.compute_min_width(permuted_multiply_shift, inverse_probabilities[depth])
    size = width * depth * cell_bytes
    _check_budget(size, nbytes, epsilon)
    reversed_by = choice.reversed_by
    if (
        distinct is not None
        and (exact := _EXACT_ENTRY_BYTES * validate_integer("distinct", distinct, 0, 2**64)) <= size
    ):
        exact_size = formatting.format_bytes(exact)
        reversed_by = f"An exact map of {distinct:,} integer keys takes about {exact_size}: count exactly instead."
    params = {"width": width, "depth": depth, "dtype": dtype} | (
        {"model": stream_model} if choice.kind == "CountMin" else {}
    )
    return Recommendation(
        get_kind(choice.kind),
        stream_model,
        params,
        size,
        compute_error(width, depth),
        choice.norm,
        confidence,
        choice.reason,
        reversed_by,
    )
