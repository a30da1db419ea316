import itertools
from collections import Counter

import numpy as np
import pytest
from scipy import stats

import sketches as sk
from sketches.lab import draw_seeds, independence
from sketches.lab.figures import hashing
from sketches.lab.independence import Sample, across_rows_test, collision_test, joint_test, sample
from sketches.lab.widgets import hash_families

PRIME = 2**31 - 1
LARGE = (123456789, 987654321)
SEEDS = range(3)


@sk.hash_family(parameters=(PRIME - 1, PRIME), key_limit=PRIME)
def rounded(parameters, keys, width):
    return (((parameters[:, :1] + 1.0) * keys + parameters[:, 1:]) % PRIME % width).astype(np.int64)


def create_sample(columns, width):
    return Sample(sk.families.pair_multiply_shift, (1, 2), width, np.array(columns))


@pytest.mark.parametrize("keys", [(1, 2), LARGE])
@pytest.mark.parametrize(
    "family", [f"carter_wegman({PRIME})", "carter_wegman", "pair_multiply_shift", "permuted_multiply_shift"]
)
@pytest.mark.parametrize("seed", SEEDS)
def test_sound_families_pass_every_test(family, keys, seed):
    drawn = sample(family, keys, seed=seed)
    assert len(drawn) == 4000
    assert collision_test(drawn) and joint_test(drawn) and across_rows_test(drawn)


@pytest.mark.parametrize(("family", "keys"), [("multiply_shift", (1, 2)), (rounded, LARGE)])
@pytest.mark.parametrize("seed", SEEDS)
def test_controls_pass_the_collision_test_and_fail_the_joint_one(family, keys, seed):
    drawn = sample(family, keys, seed=seed)
    assert collision_test(drawn)
    assert joint_test(drawn).p_value < 1e-100


def test_rounded_product_is_exact_on_small_keys_and_collides_on_large_neighbours():
    small = (1, 2**22 - 1)
    exact = sample(sk.families.carter_wegman(PRIME), small, seed=0)
    assert (sample(rounded, small, seed=0).columns == exact.columns).all()
    verdict = collision_test(sample(rounded, (2 * 10**9, 2 * 10**9 + 1), seed=0))
    assert not verdict
    assert 64 * verdict.measured == pytest.approx(29, abs=3)


@pytest.mark.parametrize("seed", SEEDS)
def test_double_hashing_passes_row_by_row_and_fails_across_three_rows(seed):
    drawn = sample("double_hashing", (1, 2), depth=4, seed=seed)
    assert all(collision_test(drawn, row) and joint_test(drawn, row) for row in range(4))
    assert across_rows_test(drawn, rows=(0, 1))
    assert not across_rows_test(drawn)


def test_one_function_shifted_in_each_row_fails_only_across_rows():
    @sk.hash_family(parameters=4)
    def shifted(parameters, keys, width):
        return (sk.families.pair_multiply_shift.columns(parameters[:1], keys, width) + parameters[:, 3:]) % width

    outcomes = independence.report(sample(shifted, (1, 2), seed=0)).loc["shifted", "(1, 2)"]
    assert outcomes.str[:4].to_dict() == {"collision": "pass", "joint": "pass", "across rows": "FAIL"}


def test_joint_test_sees_a_fault_where_every_cell_is_occupied():
    verdict = joint_test(sample("carter_wegman(13)", (1, 2), width=4, seed=0))
    assert not verdict
    assert verdict.expected == 4000 / 16
    assert joint_test(sample("polynomial(2, 13)", (1, 2), width=13, seed=0))


def test_sample_holds_the_columns_of_real_sketches():
    drawn = sample("double_hashing", (5, 9), width=10, draws=4, seed=3)
    sketches = [sk.CountMin(10, 3, seed=seed, family="double_hashing") for seed in draw_seeds(3, 4)]
    assert drawn.columns.tolist() == [sketch.columns([5, 9]).tolist() for sketch in sketches]


@pytest.mark.parametrize(("width", "draws"), [(2, 6), (3, 4)])
@pytest.mark.parametrize("test", [collision_test, joint_test])
def test_p_values_are_valid_over_all_outcomes(test, width, draws):
    cells = [[pair] for pair in itertools.product(range(width), repeat=2)]
    p_values = np.array([test(create_sample(one, width)).p_value for one in itertools.product(cells, repeat=draws)])
    assert p_values.min() < 0.05
    assert all(np.mean(p_values <= level) <= level + 1e-12 for level in np.unique(p_values))


def test_joint_p_value_is_twice_the_probability_of_so_few_cells():
    as_few = np.mean([len(set(cells)) <= 3 for cells in itertools.product(range(9), repeat=5)])
    verdict = joint_test(create_sample([[pair] for pair in [(0, 0), (0, 0), (0, 1), (0, 1), (2, 1)]], 3))
    assert verdict.measured == 3
    assert verdict.p_value == pytest.approx(2 * as_few)


@pytest.mark.parametrize("width", [2, 64, 2**20])
def test_expected_occupancy_matches_the_closed_form(width):
    drawn = sample("pair_multiply_shift", (1, 2), width, seed=0)
    for test, cells in ((joint_test, width**2), (across_rows_test, width**3)):
        assert test(drawn).expected == pytest.approx(-cells * np.expm1(4000 * np.log1p(-1 / cells)))


def test_collision_interval_is_the_exact_one():
    drawn = sample("pair_multiply_shift", (1, 2), seed=0)
    collisions = sum(int(first == second) for first, second in drawn.columns[:, 0])
    assert collision_test(drawn).interval == pytest.approx(tuple(stats.binomtest(collisions, 4000).proportion_ci(0.98)))


def test_enumeration_matches_plain_arithmetic():
    counts = Counter(((a * 3 + b) % 13 % 4, (a * 7 + b) % 13 % 4) for a in range(1, 13) for b in range(13))
    joint = independence.every_function("carter_wegman(13)", (3, 7), 4).joint()
    assert joint.tolist() == [[counts[i, j] for j in range(4)] for i in range(4)]
    assert (joint.min(), joint.max()) == (6, 12)
    assert (independence.every_function("polynomial(2, 13)", (3, 7), 13).joint() == 1).all()


@pytest.mark.parametrize("factor", [0.2, 1, 2.5])
def test_collision_power_is_the_probability_of_the_counts_that_are_rejected(factor):
    samples = [create_sample([[(0, 0)]] * count + [[(0, 1)]] * (40 - count), 4) for count in range(41)]
    rejected = [collision_test(one).p_value <= 0.01 for one in samples]
    probability = stats.binom.pmf(range(41), 40, factor / 4) @ rejected
    assert independence.collision_power(factor, width=4, draws=40, level=0.01) == pytest.approx(probability)


def test_power_rises_to_one_for_a_control_and_stays_at_zero_for_a_sound_family():
    curves = {
        family: independence.power(joint_test, sample(family, (1, 2), seed=0), [2, 200])
        for family in ("multiply_shift", "pair_multiply_shift")
    }
    assert [curve["power"].tolist() for curve in curves.values()] == [[0, 1], [0, 0]]
    assert hashing.power_curves(curves, 64).numbers["batches"].tolist() == [400, 20] * 2


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: sample("tabulation", (1, 1), seed=0), "two different"),
        (lambda: sample("tabulation", (1, 2, 3), seed=0), "two different"),
        (lambda: sample("tabulation", ("a", "b"), seed=0), "must be an integer"),
        (lambda: sample("carter_wegman(13)", (1, 14), seed=0), "0 to 12"),
        (lambda: sample("tabulation", (1, 2), width=1, seed=0), "width"),
        (lambda: sample("tabulation", (1, 2), draws=10**9, seed=0), "draws"),
        (lambda: independence.every_function("carter_wegman", (1, 2), 4), "small prime"),
        (lambda: independence.every_function("multiply_shift", (1, 2), 4), "small prime"),
        (lambda: across_rows_test(create_sample([[(0, 1)]], 2)), "row must be"),
        (lambda: across_rows_test(create_sample([[(0, 1)]], 2), rows=(0, 0)), "different rows"),
        (lambda: independence.power(joint_test, create_sample([[(0, 1)]], 2), [2]), "size"),
        (lambda: hashing.joint_maps(create_sample([[(0, 1)]], 2), create_sample([[(0, 1)]], 3)), "one width"),
    ],
)
def test_bad_input_is_refused_by_name(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call()


def test_joint_maps_numbers_equal_the_image():
    figure = hashing.joint_maps(create_sample([[(0, 1)], [(0, 1)], [(1, 1)]], 2))
    assert (
        figure.numbers[[0, 1]].to_numpy().tolist() == figure.axes[0].images[0].get_array().tolist() == [[0, 2], [0, 1]]
    )


def test_widget_shows_the_verdicts_of_a_custom_family():
    figure = hash_families.widget(extra=[rounded]).figure(family=rounded, first_key=LARGE[0], second_key=LARGE[1])
    assert [axes.get_title().split(" (")[0] for axes in figure.axes][:2] == ["Collision: pass", "Joint: FAIL"]


def test_joint_maps_bin_a_wide_table():
    figure = hashing.joint_maps(create_sample([[(0, 4095)], [(31, 4064)], [(32, 0)]], 4096))
    counts = figure.axes[0].images[0].get_array()
    assert counts.shape == (128, 128)
    assert (counts[0, 127], counts[1, 0], counts.sum()) == (2, 1, 3)


def test_three_tests_numbers_hold_every_panel():
    drawn = sample("double_hashing", (17, 42), 8, draws=100, seed=0)
    panels = dict(list(hashing.three_tests(drawn).numbers.groupby("panel")))
    assert panels["collision"]["rate"].iloc[-1] == drawn.collided().mean()
    assert panels["joint"]["draws"].tolist() == drawn.joint().ravel().tolist()
    assert panels["across rows"]["draws"].tolist() == [100] + [0] * 7


def create_sometimes_identical(share, copied_rows=slice(1, None), is_shifted=False):
    """Return a family in which, in this share of the draws, `copied_rows` repeat the first row."""

    @sk.hash_family(parameters=4, collision=1.0)
    def sometimes_identical(parameters, keys, width):
        columns = sk.families.pair_multiply_shift.columns(np.ascontiguousarray(parameters[:, :3]), keys, width)
        if parameters[0, 3] < share * 2**64:
            columns[copied_rows] = (columns[0] + is_shifted * (parameters[copied_rows, 3:] % width)) % width
        return columns

    return sometimes_identical


@pytest.mark.parametrize("width", [64, 2048])
@pytest.mark.parametrize("options", [{}, {"copied_rows": slice(2, 3)}, {"is_shifted": True}], ids=str)
def test_rows_that_are_identical_in_one_percent_of_draws_fail_only_across_rows(options, width):
    drawn = sample(create_sometimes_identical(0.01, **options), (1, 2), width, seed=0)
    assert collision_test(drawn) and joint_test(drawn)
    assert not across_rows_test(drawn) and "the same" in across_rows_test(drawn).statistic
    assert across_rows_test(sample(create_sometimes_identical(0, **options), (1, 2), width, seed=0))


@pytest.mark.parametrize("keys", [(0, 2**62), (0, 1), (1, 2), (1, 3), (5, 5 + 2**57)])
def test_multiply_shift_passes_what_it_declares(keys):
    drawn = sample("multiply_shift", keys, seed=0)
    assert collision_test(drawn) and across_rows_test(drawn)
    assert "expected at most 0.03" in repr(collision_test(drawn))
    assert all("pass" in outcome or "not declared" in outcome for outcome in independence.report(drawn).iloc[0])


@pytest.mark.parametrize(
    ("factor", "declarations", "passes"),
    [
        (4, {"collision": 4}, True),
        (4, {"collision": 2}, False),
        (4, {}, False),
        (0, {"collision": 1}, True),
        (0, {"collision": 1, "independence": 2}, False),
        (0, {}, False),
        (1, {"collision": 4, "independence": 2}, True),
    ],
)
def test_collision_test_holds_a_family_to_its_declared_factor(factor, declarations, passes):
    @sk.hash_family(parameters=(64,), **declarations)
    def colliding(parameters, keys, width):
        return keys * (parameters >= factor)

    assert bool(collision_test(sample(colliding, (0, 1), seed=0))) == passes


@pytest.mark.parametrize("rows", [[[0, 0, 0, 1, 1, 2]] * 2, [range(6)] * 2, [range(4)] * 3, [[0, 0, 1, 2]] * 3])
def test_p_values_across_rows_are_valid_over_all_orders_of_the_draws(rows):
    """Keys that always collide give the same offsets, so only the columns can match."""
    p_values = np.array(
        [
            across_rows_test(
                create_sample(np.repeat(np.transpose([rows[0], *others])[..., None], 2, 2), 2**20), range(len(rows))
            ).p_value
            for others in itertools.product(*map(itertools.permutations, rows[1:]))
        ]
    )
    assert all(np.mean(p_values <= level) <= level for level in np.unique(p_values))
    assert p_values.min() < 1 or len(set(rows[0])) < len(rows[0])


@pytest.mark.parametrize(
    ("test", "width", "draws"), [(collision_test, 8, 270), (joint_test, 16, 150), (across_rows_test, 64, 200)]
)
def test_reported_power_is_the_rate_at_which_its_alternative_is_rejected(test, width, draws):
    generator, results = np.random.default_rng(0), []
    for _ in range(200):
        columns = generator.integers(0, width, (draws, 3, 2))
        if test is collision_test:
            columns[..., 1] = (columns[..., 0] + (generator.random((draws, 3)) >= 2 / width)) % width
        elif test is joint_test:
            columns[..., 0] //= 2
        else:
            is_identical = generator.random(draws) < 0.01
            columns[is_identical] = columns[is_identical, :1]
        results.append(test(create_sample(columns, width)))
    reported = test(create_sample(generator.integers(0, width, (draws, 3, 2)), width)).power
    assert 0.2 < reported < 0.9
    assert np.mean([not result for result in results]) == pytest.approx(reported, abs=0.15)


def test_a_pass_on_a_wide_table_reports_its_low_power():
    narrow, wide = (sample("pair_multiply_shift", (1, 2), width, seed=0) for width in (16, 2048))
    assert collision_test(wide).power == pytest.approx(independence.collision_power(2, 2048, 4000))
    assert "power 0.00 against 2 times that rate" in repr(collision_test(wide))
    outcomes = independence.report(narrow, wide)
    assert outcomes["collision"].str[-10:].tolist() == ["power 1.00", "power 0.00"]
