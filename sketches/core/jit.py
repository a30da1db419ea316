"""Kernel compilation: lazy, without the GIL, and cached on disk. A cache failure only causes a recompilation."""

import hashlib
import inspect
import pickle
import re
import sys
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Word = Any  # A uint64 inside a kernel. Mixed with a signed value it turns into a float, so cast both sides.
int64: Any = np.int64  # Casts inside kernels, where a type checker cannot follow numba.
uint64: Any = np.uint64

_CORE_DIRECTORY = Path(__file__).parent
_SIBLING_IMPORT = re.compile(rb"^from \.(\w+) import", re.MULTILINE)
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_JIT_SWITCH_LOCK = threading.RLock()
_NO_REFERENCE_COUNTS: dict[str, bool] = {}
with suppress(AttributeError):  # The option is private to numba.
    _NO_REFERENCE_COUNTS = {"_nrt": False} if numba.core.cpu.CPUTargetOptions._nrt else {}  # noqa: SLF001


@cache
def digest_sources(path: Path) -> bytes:
    """Digest a file, the siblings that it imports and, outside `core`, all of `core`.

    Numba's own stamp misses an edit to a callee in another file.
    """
    source = path.read_bytes()
    imported = [path.with_stem(name.decode()) for name in _SIBLING_IMPORT.findall(source)]
    if path.parent != _CORE_DIRECTORY:
        imported += sorted(_CORE_DIRECTORY.glob("*.py"))
    return hashlib.sha256(source + b"".join(map(digest_sources, filter(Path.is_file, imported)))).digest()


class _CacheFiles:
    """One checksummed file for each signature of a kernel, in place of numba's index and numbered files.

    With numbered files, two processes that compile at once can store one signature's code under another's number.
    Without a checksum, damaged machine code would be executed.
    """

    def __init__(self, directory: Path, function: Callable[..., Any]) -> None:
        source = Path(inspect.getfile(function))
        self._directory, self._name = directory, f"{source.stem}.{function.__name__}"
        source_digest = hashlib.sha256(digest_sources(source) + source.read_bytes()).digest()  # It may be reloaded.
        self._stamp = source_digest, function.__code__.co_firstlineno, sys.version, numba.__version__

    def _get_path(self, key: Any) -> Path:
        digest = hashlib.sha256(repr((self._stamp, key)).encode()).hexdigest()
        return self._directory / f"{self._name}-{digest[:16]}.nbc"

    def load(self, key: Any) -> Any:
        content = self._get_path(key).read_bytes()
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        stored_key, data = pickle.loads(payload)
        return data if stored_key == key else None

    def save(self, key: Any, data: Any) -> None:
        payload = numba.core.serialize.dumps((key, data))
        temporary_path = self._directory / f"{uuid.uuid4().hex}.tmp"
        try:
            temporary_path.write_bytes(hashlib.sha256(payload).digest() + payload)
            temporary_path.replace(self._get_path(key))
        finally:
            temporary_path.unlink(missing_ok=True)


def _enable_caching(dispatcher: Any, function: Callable[..., Any]) -> None:
    """Attach a cache whose failures are misses. It is attached last, so an error here leaves the kernel uncached."""
    entries = numba.core.caching.FunctionCache(function)
    del entries._cache_file  # noqa: SLF001  Raises if numba has renamed it.
    entries._cache_file = _CacheFiles(Path(entries.cache_path), function)  # noqa: SLF001
    entries.load_overload, entries.save_overload = map(_ignore_errors, (entries.load_overload, entries.save_overload))
    dispatcher._cache = entries  # noqa: SLF001


def _ignore_errors(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        with suppress(Exception):
            return function(*arguments)
        return None

    return call


@contextmanager
def _override_disable_jit() -> Iterator[None]:
    with _JIT_SWITCH_LOCK:
        previous, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = previous


def _create_dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    """Kernels use LLVM intrinsics and cannot be interpreted, so NUMBA_DISABLE_JIT applies only to other code."""
    decorate = numba.njit(error_model="numpy", **options)
    if not numba.config.DISABLE_JIT:
        return decorate(function)
    dispatcher = _override_disable_jit()(decorate)(function)
    dispatcher.compile = _override_disable_jit()(dispatcher.compile)  # Numba's own overloads read the setting too.
    return dispatcher


def _create_kernel[Function: Callable[..., Any]](function: Function, *, nogil: bool) -> Function:
    dispatcher = _create_dispatcher(function, nogil=nogil)
    with suppress(Exception):  # No directory is writable, there is no source file, or numba's internals have changed.
        _enable_caching(dispatcher, function)
    return cast(Function, dispatcher)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a loop that Python calls. Its cache entries expire with an edit to its file or to one that it imports."""
    return _create_kernel(function, nogil=True)


def kernel_holding_gil[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a loop that reads Python objects."""
    return _create_kernel(function, nogil=False)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a step that kernels call. It may not allocate, and so need not count references, which is slow."""
    return cast(Function, _create_dispatcher(function, forceinline=True, **_NO_REFERENCE_COUNTS))


def reassociated[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a step that kernels call, and allow its floating-point sums to be reordered so that they vectorise."""
    return cast(Function, _create_dispatcher(function, fastmath={"reassoc"}))
