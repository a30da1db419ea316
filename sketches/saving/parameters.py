"""Naming, comparison and display of the constructor arguments that `get_params` returns."""

import inspect
from collections.abc import Collection
from functools import lru_cache
from typing import Any

import numpy as np

from ..pipeline.families import DEFAULT_FAMILY, HashFamily, pair_multiply_shift
from ..runtime.errors import Hint, InvalidTypeError
from ..runtime.formatting import format_key
from ..runtime.seeds import format_seed
from .registry import is_built_in, is_sketch
from .value_codec import is_numpy_type


def is_component(value: Any) -> bool:
    """Whether `value` is code, which files record by name only."""
    return isinstance(value, HashFamily) or (callable(value) and not is_numpy_type(value))


@lru_cache(maxsize=256)
def check_complete(cls: Any, names: tuple[str, ...]) -> None:
    """Raise TypeError if a user's `get_params` omits a constructor argument, which a clone would silently reset."""
    if is_built_in(cls.get_params):
        return
    named = [
        name for name, parameter in inspect.signature(cls).parameters.items() if not str(parameter).startswith("*")
    ]
    if missing := [name for name in named if name not in names]:
        raise InvalidTypeError(f"get_params of {cls.__name__} must also return {', '.join(map(repr, missing))}")


def get_component_name(component: Any) -> str:
    if isinstance(component, HashFamily):
        return component.name
    return getattr(component, "__name__", type(component).__name__)


def _get_identity(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist()
    if not is_component(value):
        return value
    code = getattr(getattr(value, "py_func", value), "__code__", None)  # All lambdas have the same name.
    return get_component_name(value), code and (code.co_code, code.co_names, code.co_consts)


def _format_parameter(name: str, value: Any) -> str:
    if name.endswith("seed") and isinstance(value, int):
        return format_seed(value)
    return repr(value) if is_sketch(value) else format_key(get_component_name(value) if is_component(value) else value)


def list_differences(ours: dict[str, Any], theirs: dict[str, Any], ignored: Collection[str]) -> list[str]:
    """Describe each parameter outside `ignored` that differs, in nested sketches too."""
    differences: list[str] = []
    for name, value in ours.items():
        other = theirs[name]
        if is_sketch(value):
            differences += value.list_differences(other) if type(value) is type(other) else [f"the kind of {name}"]
        elif name not in ignored and _get_identity(value) != _get_identity(other):
            differences.append(f"{name} ({_format_parameter(name, value)} and {_format_parameter(name, other)})")
    return differences


def get_merge_advice(differences: list[str]) -> Hint:
    """Say how to create sketches that merge, given the result of `list_differences`."""
    names = repr(DEFAULT_FAMILY), repr(pair_multiply_shift.name)
    if any(all(name in difference for name in names) for difference in differences):
        cause = f"{names[1]} was the default of release 0.1.0, and cells cannot be hashed again"
        return Hint(
            f"{cause}, so count the newer keys in that sketch's empty_like(), or pass family={names[1]}",
            f"{cause}, so count the newer keys with --like and the older file",
        )
    return Hint(
        "create them with the same arguments and one explicit seed, or one from the other with empty_like()",
        "count with --like, or with the same sizes and one --seed",
    )


def format_call(cls: type, params: dict[str, Any]) -> str:
    """Return the constructor call, without default arguments and with a secret seed hidden."""
    signature = inspect.signature(cls).parameters
    defaults = {name: _format_parameter(name, parameter.default) for name, parameter in signature.items()}
    texts = {name: _format_parameter(name, value) for name, value in params.items()}
    return (
        f"{cls.__name__}({', '.join(f'{name}={text}' for name, text in texts.items() if text != defaults.get(name))})"
    )
