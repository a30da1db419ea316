"""Three tests of a hash family, on a pair of keys."""

from collections.abc import Iterable

import ipywidgets

from ...pipeline import families
from ...pipeline.families import HashFamily, as_family
from ..figures.hashing import three_tests
from ..independence import Sample, sample
from .explorer import Explorer

_FAMILIES = (
    families.multiply_shift,
    families.carter_wegman(2**31 - 1),
    families.permuted_multiply_shift,
    families.double_hashing,
    families.polynomial(4),
)
_MAX_DRAWS = 20_000


def widget(
    seed: int = 0,
    extra: Iterable[HashFamily] = (),
    *,
    keys: tuple[int, int] = (1, 2),
    width: int = 64,
    draws: int = 4000,
) -> Explorer:
    """Create the widget. `extra` adds families to the menu; `keys`, `width` and `draws` are the initial values."""

    def sample_columns(family: HashFamily, first_key: int, second_key: int, width: int, draws: int) -> Sample:
        return sample(family, (first_key, second_key), width, draws=draws, seed=seed)

    menu = [(family.name, family) for family in (*_FAMILIES, *map(as_family, extra))]
    return Explorer(
        "hash families",
        sample_columns,
        three_tests,
        family=ipywidgets.Dropdown(options=menu, description="Family"),
        width=ipywidgets.IntSlider(width, min=2, max=max(width, 256), description="Width"),
        first_key=ipywidgets.IntText(keys[0], description="Key x"),
        second_key=ipywidgets.IntText(keys[1], description="Key y"),
        draws=ipywidgets.IntSlider(draws, min=10, max=max(draws, _MAX_DRAWS), description="Draws"),
    )
