"""Sketches from outside the package, written on the public protocol only."""

import itertools
import pickle
import sys
from collections import Counter
from functools import partial

import cloudpickle
import numba
import numpy as np
import pytest

import sketches as sk
from sketches import lab
from sketches.testing import check_sketch
from tests.factories import KINDS, PUBLIC_KINDS, assert_rejected, run_python

pytestmark = pytest.mark.usefixtures("immediate_reader")


class MinimalSketch(sk.Sketch, kind="example.MinimalSketch"):
    tags = sk.SketchTags(direction="upper_bound")

    def __init__(self, width=16, depth=2, *, seed=None):
        super().__init__(seed=seed, model="cash_register")
        self.width, self.depth = width, depth
        self.hasher = sk.RowHasher(width, depth, seed=self.seed)
        self.counters = np.zeros((depth, width), np.int64)

    def get_params(self):
        return {"width": self.width, "depth": self.depth, "seed": self.seed}

    def get_state(self):
        return {"counters": self.counters}

    def update_fingerprints(self, fingerprints, weights):
        for row, columns in zip(self.counters, self.hasher(fingerprints), strict=True):
            np.add.at(row, columns, weights)

    def estimate_fingerprints(self, fingerprints):
        return np.take_along_axis(self.counters, self.hasher(fingerprints), axis=1).min(axis=0)


class MisraGries(sk.Sketch):
    """Has every optional capability, and state that is not an array."""

    tags = sk.SketchTags(direction="lower_bound", mergeable=True, lists_keys=True)

    def __init__(self, capacity=8, *, seed=None):
        super().__init__(seed=seed)
        self.capacity, self.counts, self.decrement = capacity, {}, 0

    def get_params(self):
        return {"capacity": self.capacity, "seed": self.seed}

    def get_state(self):
        return {"counts": self.counts, "decrement": self.decrement}

    def update_fingerprints(self, fingerprints, weights):
        self.add_counts(zip(fingerprints.tolist(), weights.tolist(), strict=True))

    def add_counts(self, pairs):
        for fingerprint, weight in pairs:
            self.counts[fingerprint] = self.counts.get(fingerprint, 0) + weight
        cut = sorted([*self.counts.values(), *[0] * (self.capacity + 1)])[-self.capacity - 1]
        self.counts = {fingerprint: count - cut for fingerprint, count in self.counts.items() if count > cut}
        self.decrement += cut

    def estimate_fingerprints(self, fingerprints):
        return [self.counts.get(fingerprint, 0) for fingerprint in fingerprints.tolist()]

    def merge_state(self, other):
        self.decrement += other.decrement
        self.add_counts(other.counts.items())

    def list_fingerprints(self):
        return self.counts

    def get_unlisted_bound(self):
        return self.decrement

    def get_guarantee(self, options):
        return self.create_guarantee(options, under=self.decrement, is_deterministic=True)


class TwoTables(sk.Sketch):
    """Holds built-in sketches as its state."""

    tags = sk.SketchTags(direction="upper_bound")

    def __init__(self, *, seed=None):
        super().__init__(seed=seed)
        self.plain, self.compact = sk.CountMin(8, 2, seed=self.seed), sk.CompactCountMin(64, seed=self.seed)

    def get_params(self):
        return {"seed": self.seed}

    def get_state(self):
        return {"plain": self.plain, "compact": self.compact}

    def update_fingerprints(self, fingerprints, weights):
        for sketch in self.get_state().values():
            sketch.update_fingerprints(fingerprints, weights)

    def estimate_fingerprints(self, fingerprints):
        return np.minimum(*(sketch.estimate_fingerprints(fingerprints) for sketch in self.get_state().values()))


CLASS_NUMBERS = itertools.count()
WRAPPERS = {
    "alone": lambda sketch: sketch,
    "top_k": partial(sk.TopK, 3),
    "hot_keys": partial(sk.HotKeyCountMin, [0, "key 0"]),
}


@pytest.mark.parametrize("name", KINDS)
def test_every_built_in_sketch_passes_the_contract(name):
    assert "state" in check_sketch(KINDS[name])


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize("cls", [MinimalSketch, MisraGries, TwoTables])
def test_outside_sketch_passes_the_contract_alone_and_in_wrappers(cls, wrap):
    checks = check_sketch(lambda seed: wrap(cls(seed=seed)))
    assert ("merging" in checks) == ("guarantee" in checks) == (cls is MisraGries)


def test_mergeable_outside_sketch_works_in_a_window():
    assert "listing" in check_sketch(lambda seed: sk.SlidingWindow(MisraGries(seed=seed), 2, 10))
    window = sk.SlidingWindow(MisraGries(), 2, 10)
    window.update(["old", "a", "a", ("b", 1)], times=[0, 6, 11, 12])
    assert [row[:2] for row in window.top()] == [("a", 2), (("b", 1), 1)]


def derive_class(base, **members):
    return type(base)(f"Derived{next(CLASS_NUMBERS)}", (base,), members | {"__module__": __name__})


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (derive_class(MinimalSketch, tags=sk.SketchTags(direction="lower_bound")), "direction='lower_bound'"),
        (derive_class(MinimalSketch, get_params=lambda self: {"depth": 2, "seed": self.seed}), "return 'width'"),
        (
            derive_class(MinimalSketch, get_params=lambda self: {"width": 16, "depth": 2, "seed": None}),
            "'seed': self.seed",
        ),
        (derive_class(MinimalSketch, get_state=lambda self: {"counters": self.counters.copy()}), "set_state"),
        (derive_class(MinimalSketch, estimate_fingerprints=lambda self, fingerprints: 0), "one count for each key"),
        (derive_class(MinimalSketch, tags=sk.SketchTags(mergeable=True)), "merge_state"),
        (derive_class(MisraGries, get_state=lambda self: {"decrement": self.decrement}), "get_state must return all"),
        (derive_class(MisraGries, get_unlisted_bound=lambda self: 0), "get_unlisted_bound"),
        (
            derive_class(
                MisraGries, tags=sk.SketchTags(linear=True), add_counts=lambda self, pairs: self.counts.update(pairs)
            ),
            "linear=True",
        ),
        (derive_class(sk.ConservativeCountMin, prepare_merge=lambda self, other: int), "direction='upper_bound'"),
    ],
)
def test_contract_rejects_a_broken_sketch(broken, message):
    arguments = (16, 2) if issubclass(broken, sk.ConservativeCountMin) else ()
    with pytest.raises((AssertionError, sk.SketchError), match=message):
        check_sketch(partial(broken, *arguments))


@pytest.mark.parametrize(
    ("call", "method"),
    [
        (lambda sketch: sketch.guarantee(), "get_guarantee"),
        (lambda sketch: sketch + sketch, "merge_state"),
        (lambda sketch: sk.SlidingWindow(sketch, 2, 10), "merge_state"),
        (lambda sketch: sk.count_dask(sketch, []), "merge_state"),
        (lambda sketch: sketch.top(), "list_fingerprints"),
        (lambda sketch: sk.run_under(sketch, sk.Stream([1], [-1]), "general_turnstile", anyway=True), "relax_model"),
    ],
)
def test_missing_capability_names_the_method_to_add(call, method):
    with pytest.raises(sk.SketchError, match=method):
        call(MinimalSketch())


def test_bounds_without_a_guarantee_follow_from_the_direction():
    upper_bound = MinimalSketch(1024)
    two_sided = derive_class(MinimalSketch, tags=sk.SketchTags())(1024)
    lower_bound = derive_class(MinimalSketch, tags=sk.SketchTags(direction="lower_bound"))(1024)
    for sketch, expected in (upper_bound, [0, 3]), (two_sided, [0, 10]), (lower_bound, [3, 10]):
        sketch.update({"a": 3, "b": 7})
        assert [end.item() for end in sketch.bounds(["a"])] == expected
    assert "None is stated" in upper_bound.describe()["guarantee"]


def test_lower_bound_guarantee_gives_an_interval_above_the_estimate():
    sketch = MisraGries(1)
    sketch.update({"a": 9, "b": 2})
    assert [end.item() for end in sketch.bounds(["a"])] == [7, 9]
    assert "never above the true count. Always, it is below by at most 2" in repr(sketch.guarantee())
    assert [tuple(row) for row in pickle.loads(pickle.dumps(sketch)).top()] == [("a", 7, 7, 9)]


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize("base", [MinimalSketch, MisraGries, TwoTables])
def test_exception_in_update_fingerprints_leaves_the_sketch_unchanged(base, wrap):
    def update_then_fail(self, fingerprints, weights):
        base.update_fingerprints(self, fingerprints, weights)
        if weights[-1] == 13:
            raise ZeroDivisionError

    sketch = wrap(derive_class(base, update_fingerprints=update_then_fail)())
    sketch.update(["a", "b"])
    with assert_rejected(sketch, ZeroDivisionError):
        sketch.add("c", 13)
    with assert_rejected(sketch, ZeroDivisionError):
        sketch.update(range(40_000), [1] * 39_999 + [13])


def test_outside_sketch_runs_in_trials_like_the_table_that_it_imitates():
    runs = lab.trials([MinimalSketch, sk.CountMin], lab.zipf(500, seed=0), width=16, depth=2, draws=3, seed=0)
    assert runs["mean_error"][:3].tolist() == runs["mean_error"][3:].tolist()


def test_kind_may_be_redefined_but_not_taken():
    with pytest.raises(TypeError, match="already names"):
        type(sk.Sketch)("Other", (MinimalSketch,), {}, kind="example.MinimalSketch")
    first, second = (type(sk.Sketch)("Edited", (MinimalSketch,), {}, kind="example.Edited") for _ in range(2))
    assert type(sk.from_bytes(first().to_bytes())) is second


def test_class_that_is_pickled_by_value_opens_in_another_process(tmp_path):
    class Local(sk.CountMin, kind="example.Local"):
        pass

    sketch = sk.TopK(2, Local(8, 2))
    sketch.add("a", 3)
    (tmp_path / "pickle").write_bytes(cloudpickle.dumps(sketch))
    child = run_python("import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb'))['a'])", tmp_path / "pickle")
    assert child.stdout.strip() == "3", child.stderr


def test_override_that_a_built_in_sketch_would_ignore_is_rejected():
    with pytest.raises(TypeError, match="prepare_update"):
        derive_class(sk.CountMin, update_fingerprints=lambda self, fingerprints, weights: None)


def test_overridden_estimate_is_used_for_one_key_too():
    sketch = derive_class(sk.CountMin, estimate_fingerprints=lambda self, keys: np.full(keys.size, 42))(8, 2)
    sketch.add(1)
    assert sketch[1] == sketch[1] == 42


def test_hierarchy_is_shallow_with_single_inheritance():
    for cls in PUBLIC_KINDS:
        ancestors = cls.__mro__[:-1]
        assert ancestors[-1] is sk.Sketch and len(ancestors) <= 4
        assert all(len(ancestor.__bases__) == 1 for ancestor in ancestors)


def test_size_includes_the_state():
    assert sys.getsizeof(sk.CountMin(2**16, 4)) > 8 * 4 * 2**16


def test_index_error_in_a_numba_rule_points_at_its_line():
    @numba.njit
    def swap_indices(table, columns, weights):
        for i in range(weights.size):
            table[columns[0, i], 0] += weights[i]

    with assert_rejected(sketch := sk.CustomSketch(2**16, 2, rule=swap_indices, seed=0), IndexError) as caught:
        sketch.update(range(5000))
    assert "table[columns[0, i], 0]" in str(caught.traceback[-1].statement)


def test_rule_that_returns_a_new_table_is_rejected():
    with pytest.raises(ValueError, match="in place"):
        sk.CustomSketch(8, 2, rule=lambda table, columns, weights: table + 1).add(1)


def test_errors_carry_their_fields_across_processes():
    with pytest.raises(ValueError, match="width must") as caught:
        sk.CountMin(0, 2)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.parameter, error.value, str(error)) == ("width", 0, str(caught.value))
    assert error.format_message(lambda field: f"--{field}").startswith("--width must")


class ExactCounter(sk.Sketch):
    """Lists a key only from a count of 10, which it can reach in a merge."""

    tags = sk.SketchTags(direction="upper_bound", mergeable=True, lists_keys=True)

    def __init__(self, dtype=np.int64, *, seed=None, model="cash_register"):
        super().__init__(seed=seed, model=model)
        self.dtype, self.counts = dtype, Counter()

    def get_params(self):
        return {"dtype": self.dtype, "seed": self.seed, "model": self.model}

    def get_state(self):
        return {"counts": self.counts}

    def update_fingerprints(self, fingerprints, weights):
        for fingerprint, weight in zip(fingerprints.tolist(), weights.tolist(), strict=True):
            self.counts.update({fingerprint: weight + 0 * self.total})  # Reading the total must not count again.

    def estimate_fingerprints(self, fingerprints):
        estimates = np.array([self.counts[fingerprint] for fingerprint in fingerprints.tolist()], self.dtype)
        fingerprints[:] = 0
        return estimates

    def merge_state(self, other):
        self.counts.update(other.counts)

    def list_fingerprints(self):
        return [fingerprint for fingerprint, count in self.counts.items() if count >= 10]

    def get_unlisted_bound(self):
        return 9


def test_counter_state_and_dtype_parameter_survive_saving():
    sketch = ExactCounter()
    sketch.add("a", 5)
    sketch = sk.from_bytes(sketch.to_bytes())
    sketch.add("a", 2)
    assert sketch["a"] == 7


def test_estimator_cannot_change_the_callers_keys():
    ExactCounter().estimate(keys := np.array([100, 205]))
    assert keys.tolist() == [100, 205]


def test_listed_fingerprint_without_a_key_raises_the_unlisted_bound():
    sketch = ExactCounter()
    sketch.add(-7, 20)
    sketch.add("a", 8)
    sketch += sketch
    assert sketch.list_keys() == [-7] and not sketch.above(9).complete and sketch.above(16).complete


def test_strict_turnstile_claims_do_not_outlive_their_model():
    with pytest.raises(sk.ModelViolation, match="two-sided"):
        sk.SlidingWindow(sketch := ExactCounter(model="strict_turnstile"), 2, 10)
    sketch.add("a", -5)
    with pytest.raises(sk.ModelViolation, match="total is -5"):
        sketch.bounds(["a"])


def test_sketches_of_different_seeds_do_not_merge_even_if_get_params_hides_it():
    cls = derive_class(MisraGries, get_params=lambda self: {})
    with pytest.raises(ValueError, match="differ in seed"):
        cls(seed=1).__iadd__(cls(seed=2))


def test_rollback_restores_an_array_that_was_rebound_to_another_type():
    def rebind_then_fail(self, fingerprints, weights):
        self.counters = self.counters + 0.5
        raise ZeroDivisionError

    with assert_rejected(
        sketch := derive_class(MinimalSketch, update_fingerprints=rebind_then_fail)(), ZeroDivisionError
    ):
        sketch.add(1)


def test_built_in_sketches_have_the_optional_methods_too():
    first, second = sk.SpaceSaving(4, seed=1), sk.SpaceSaving(4, seed=1)
    second.add(7, 3)
    first.merge_state(second)
    assert (first.list_fingerprints().tolist(), first.total) == ([7], 3)
