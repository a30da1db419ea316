"""The base class of sketches that are built around another sketch."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np

from .base import FingerprintEstimator, Sketch
from .core.jit import Array
from .core.scalar_reads import Tallied
from .inputs.normalization import KeyNormalization
from .inputs.weights import Weights
from .pipeline.fingerprints import Block
from .runtime.budget import BudgetError, validate_budget
from .runtime.errors import Argument, InvalidTypeError, InvalidValueError
from .runtime.formatting import format_key
from .runtime.totals import Totals
from .runtime.transactions import Checkpoint, Write, commit_writes
from .theory.guarantee import Guarantee, QueryOptions

_MIN_FINGERPRINT_RANGE = 2**60


class WrapperSketch(Sketch):
    """Delegates queries to an inner sketch, and uses only that sketch's public protocol.

    Args:
        sketch: An empty template, which is cloned and stays empty.
        model: The wrapper's stream model. Defaults to the template's.
        **tags: The tags that differ from the template's.
    """

    def __init__(self, sketch: Sketch, model: str | None = None, **tags: Any) -> None:
        name = type(self).__name__
        if not isinstance(sketch, Sketch) or sketch.tags.timed:
            raise InvalidTypeError(
                t"{Argument('sketch')} of a {name} must be an empty sketch without event times, such as "
                t"CountMin(2048, 4), not {format_key(sketch)}"
            )
        if sketch.totals.updates:
            raise InvalidValueError(
                t"{Argument('sketch')} has already counted keys, which a {name} cannot recover from it; "
                t"pass sketch.empty_like()"
            )
        self._inner = sketch.clone_empty()
        self._inner.normalization = KeyNormalization()  # The wrapper applies it.
        tags.setdefault("linear", False)
        super().__init__(
            seed=sketch.seed,
            model=model or sketch.model,
            tags=copy.replace(sketch.tags, **tags),
            fingerprinter=sketch.fingerprinter,
        )
        if sketch.normalization != self._normalization:
            self._normalization = sketch.normalization

    @classmethod
    def _wrap_within_budget(
        cls, nbytes: int, wrap: Callable[[Sketch], Self], kind: type[Sketch], options: dict[str, Any], copies: int = 1
    ) -> Self:
        """Return `wrap(inner)` for the best inner sketch that leaves space for the wrapper's own state."""
        if not isinstance(kind, type) or not issubclass(kind, Sketch):
            raise InvalidTypeError(t"{Argument('sketch')} must be a class, such as CountMin, not {format_key(kind)}")
        try:
            probe = kind.from_memory(validate_budget(nbytes, 0, cls) // copies, **options)
        except BudgetError as error:
            probe = kind.from_memory(error.minimum, **options)
        overhead = wrap(probe).nbytes - copies * probe.nbytes
        try:
            return wrap(kind.from_memory(max(0, nbytes - overhead) // copies, **options))
        except BudgetError as error:
            validate_budget(nbytes, overhead + copies * error.minimum, cls)  # Names the wrapper's own minimum.
            raise

    def _set_normalization(self, value: KeyNormalization | None) -> None:
        if value:
            self._inner.clone_empty().normalization = value  # The inner sketch may reject it.
        super()._set_normalization(value)

    def _get_query_sketch(self) -> Sketch:
        """Return the sketch that answers queries."""
        return self._inner

    def _copy_query_sketch(self) -> Any:
        with self.lock:
            self.flush()
            queried = self._get_query_sketch()
            snapshot = queried.get_snapshot()._replace(normalization=self._normalization)
            return queried.clone_empty().load_snapshot(snapshot)

    def _correct_estimates(self, fingerprints: Array, estimates: Array) -> Array:
        return estimates

    @property
    def has_guarantee(self) -> bool:
        return self._inner.has_guarantee

    def get_params(self) -> dict[str, Any]:
        return {"sketch": self._inner.clone_empty()}

    def get_state(self) -> dict[str, Any]:
        return {"sketch": self._inner}

    def estimate_fingerprints(self, fingerprints: Array) -> Array:
        return self.get_estimator(None)(fingerprints)

    def get_estimator(self, method: Any) -> FingerprintEstimator:
        estimator = self._get_query_sketch().get_estimator(method)
        return lambda fingerprints: self._correct_estimates(fingerprints, estimator(fingerprints))

    def get_estimators(self) -> dict[str, FingerprintEstimator]:
        return {name: self.get_estimator(name) for name in self._get_query_sketch().get_estimators()}

    def get_bound_methods(self) -> list[str]:
        return self._get_query_sketch().get_bound_methods()

    def get_guarantee(self, options: QueryOptions) -> Guarantee:
        return self._get_query_sketch().get_guarantee(options)

    def bound_fingerprints(self, fingerprints: Array, options: QueryOptions) -> tuple[Array, Array]:
        return self._get_query_sketch().bound_fingerprints(fingerprints, options)

    def check_model(self) -> None:
        self._get_query_sketch().check_model()

    def check_mergeable(self) -> None:
        self._inner.check_mergeable()

    def get_summary(self) -> dict[str, str]:
        return self._get_query_sketch().get_summary() | super().get_summary()

    def widen_cells(self) -> Self:
        if (inner := self._inner.widen_cells()) is self._inner:
            return self
        snapshot = self.get_snapshot()
        state = snapshot.state | {"sketch": inner}
        return self.clone_empty(sketch=inner.clone_empty()).load_snapshot(snapshot._replace(state=state))

    def _copy_inner(self, saved: Any) -> Sketch:
        """Return a copy of a loaded sketch, after checking that it matches the template."""
        inner = self._inner
        is_alike = type(saved) is type(inner) and saved.model is inner.model and not saved.normalization
        if not is_alike or inner.list_differences(saved):
            raise InvalidValueError(f"it holds a {type(saved).__name__} that does not match its template {inner!r}")
        return saved.copy()

    def _require_exact_counts(self) -> None:
        """Reject an inner sketch beside which keys cannot be counted exactly by fingerprint."""
        name, inner = type(self).__name__, self._inner
        if inner.tags.decays:
            raise InvalidTypeError(f"the counts of a {name} do not decay, so its sketch must not; use a SlidingWindow")
        if inner.tags.fractional:
            raise InvalidValueError(f"a {name} counts exactly, so its sketch needs integer cells, not float64")
        if (limit := inner.fingerprinter.limit or _MIN_FINGERPRINT_RANGE) < _MIN_FINGERPRINT_RANGE:
            raise InvalidValueError(
                f"{inner!r} has too few fingerprints ({limit:,}) for a {name} to distinguish keys; use another family"
            )

    def _create_inner_steps(self) -> Tallied | None:
        """The wrappers' steps take integer estimates, and store no keys for the inner sketch."""
        inner = self._inner
        steps = None if inner.tags.lists_keys else inner.create_tallied_steps()
        return steps if steps and inner.estimate_fingerprints(np.zeros(1, np.uint64)).dtype.kind == "i" else None

    def prepare_tally_reset(self) -> list[Write]:
        return [*self._inner.prepare_tally_reset(), *super().prepare_tally_reset()]

    def _update_inner(self, block: Block, weights: Array, prepare: Callable[[], Write], totals: Totals) -> None:
        """Count a block in the inner sketch, and then commit the wrapper's own write, also after an interrupt."""
        inner, before = self._inner, self._inner.totals
        try:
            if weights.size:
                inner.update_blocks([block], Weights(weights, weights.size))
            self._commit(prepare(), totals)
        except BaseException:
            has_checkpoint = totals.gross > self.tags.safe_gross or not self.tags.safe_gross
            if self._totals is not totals and inner.totals is not before and not has_checkpoint:
                self._commit(prepare(), totals)
            raise

    def _create_inner_checkpoint(self, fingerprints: Array | None, **attributes: Any) -> Checkpoint:
        """Return a checkpoint of the inner sketch that also assigns `attributes`."""
        restore_inner = self._inner.create_checkpoint(fingerprints).restore
        return self._create_checkpoint(partial(commit_writes, restore_inner, self._prepare_assignment(**attributes)))
