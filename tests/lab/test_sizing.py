import pytest

from sketches.lab.widgets.sizing import widget


@pytest.fixture(scope="module")
def explorer():
    return widget()


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "4 × 544"),
        ({"epsilon": 0.01}, "4 × 272"),
        ({"epsilon": 0.0005}, "4 × 5,438"),
        ({"delta": 0.002}, "7 × 544"),
    ],
)
def test_shape_follows_epsilon_and_delta(explorer, changes, expected):
    assert expected in explorer.figure(**changes).title


def test_controls_keep_initial_values_outside_their_usual_range():
    values = {"epsilon": 0.9, "delta": 1e-9, "skew": 3, "key_count": 200_000, "key_bits": 4096}
    controls = widget(updates=100, **values).controls
    assert {name: control.value for name, control in controls.items()} == pytest.approx(values)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("updates", "cell_bits"), [(65_535, 16), (65_536, 17)])
def test_memory_of_a_single_key_stream(updates, cell_bits):
    figure = widget(updates=updates, key_count=1).figure()
    assert f"{4 * 544 * cell_bits:,} bits in {cell_bits}-bit cells, against {32 + cell_bits} " in figure.caption
    assert figure.png() and figure.numbers["measured"].max() == 0
