"""The bridge from rules (see `gym_switchmaze.rules`) to machine code. Only this file knows numba.

Each rule is compiled on its own, to a C function that takes the addresses of its states. The
compiled training loop calls agents and detectors through those addresses, so a new combination of
parts compiles nothing. Python calls the same functions for a fraction of numba's dispatch cost.
"""

import ctypes
import hashlib
import inspect
import sys
import threading
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.extending import intrinsic, lower_builtin, overload

from gym_switchmaze.rules import MARKED

# Without reference counting (`_nrt`), passing arrays between rules is free.
_OPTIONS = {"error_model": "numpy", "_nrt": False}
_INLINED = {**_OPTIONS, "forceinline": True}
_OUR_PACKAGES = ("gym_switchmaze.", "switchmaze_detectors.", "switchmaze_agents.")
_lock = threading.RLock()


class Pinned:
    """A state that compiled code can find by address. Its arrays stay shared with Python."""

    def __init__(self, state: Any) -> None:
        self.state = state
        self.type = numba.typeof(state)
        self._struct = np.zeros(_words(state), np.int64)
        self.address: int = self._struct.ctypes.data
        with _lock:
            _storer(self.type)(state, self.address)


def address_of(function: Callable[..., None], *states: Pinned) -> int:
    """Compile `function(*states)` and return the address of the machine code."""
    with _lock:
        return int(_c_function(function, tuple(state.type for state in states)).address)


def bind(function: Callable[..., None], *states: Pinned, nogil: bool = False) -> Callable[[], None]:
    """Return a callable that runs `function(*states)` compiled."""
    prototype = ctypes.CFUNCTYPE if nogil else ctypes.PYFUNCTYPE
    code = prototype(None)(address_of(function, *states))
    bound = partial(code, *(ctypes.c_void_p(state.address) for state in states))
    bound.states = states  # type: ignore[attr-defined]  # the addresses must outlive the callable
    return bound


@cache
def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a rule that takes plain arrays and numbers, always of the same types."""
    with _lock:
        return _compile(partial(numba.njit, nogil=True), function, function, ())


@intrinsic
def call_address(context: Any, code: Any, first: Any, second: Any) -> Any:
    """In a rule: run the code from `address_of` on the states at two addresses."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [pointer, pointer]).as_pointer()
        states = [builder.inttoptr(address, pointer) for address in arguments[1:]]
        builder.call(builder.inttoptr(arguments[0], kind), states)
        return context.get_dummy_value()

    return types.void(types.int64, types.int64, types.int64), generate


@intrinsic
def _pointer_to(context: Any, state: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[1], context.get_value_type(signature.return_type))

    return types.CPointer(state)(state, types.int64), generate


def _words(value: Any) -> int:
    """The 8-byte words in numba's struct for a value: an array has five, its shape and strides."""
    if isinstance(value, tuple):
        return sum(map(_words, value))
    return 5 + 2 * value.ndim if isinstance(value, np.ndarray) else 1


@cache
def _storer(state_type: Any) -> Callable[[Any, int], None]:
    def store(state: Any, address: int) -> None:
        _pointer_to(state, address)[0] = state

    compiler = partial(numba.njit, types.void(state_type, types.int64))
    return _compile(compiler, store, state_type.instance_class, (state_type,))


@cache
def _c_function(function: Callable[..., None], state_types: tuple[Any, ...]) -> Any:
    def two(first: Any, second: Any) -> None:
        function(first[0], second[0])

    def three(first: Any, second: Any, third: Any) -> None:
        function(first[0], second[0], third[0])

    compiler = partial(numba.cfunc, types.void(*map(types.CPointer, state_types)))
    return _compile(compiler, {2: two, 3: three}[len(state_types)], function, state_types)


def _compile(compiler: Any, entry: Any, origin: Any, state_types: tuple[Any, ...]) -> Any:
    """Compile `entry`, through the disk cache if `origin` is ours and a folder is writable."""
    for marked in MARKED:
        _register(marked)
    if origin.__module__.startswith(_OUR_PACKAGES):
        # numba's cache ignores edits to callees, and two processes that add different signatures
        # to one function can swap them. A name of its own for each version avoids both.
        entry = FunctionType(entry.__code__, entry.__globals__, closure=entry.__closure__)
        entry.__qualname__ = f"{origin.__qualname__}.{_fingerprint(origin, state_types)}"
        try:
            return compiler(cache=True, **_OPTIONS)(entry)
        except (RuntimeError, OSError):
            pass  # nowhere to cache, or a full disk
    return compiler(**_OPTIONS)(entry)


def _fingerprint(origin: Any, state_types: tuple[Any, ...]) -> str:
    """A hash of the types, the processor and every source file that `origin` can reach."""
    digest = hashlib.sha256(f"{state_types}{binding.get_host_cpu_name()}".encode())
    modules = [origin.__module__, __name__]
    for name in modules:
        digest.update(_source(name))
        for key, value in vars(sys.modules[name]).items():
            if key.isupper() and isinstance(value, int | float | tuple):
                digest.update(repr(value).encode())
            elif any(value is marked for marked in MARKED) and value.__module__ not in modules:
                modules.append(value.__module__)
    return digest.hexdigest()[:16]


@cache
def _source(module: str) -> bytes:
    return Path(inspect.getfile(sys.modules[module])).read_bytes()


@cache
def _register(marked: Any) -> None:
    if inspect.isclass(marked):
        for method in vars(marked).values():
            if inspect.isfunction(method) and method.__module__ == marked.__module__:
                _register(method)
    else:
        overload(marked, jit_options=_INLINED, strict=False)(lambda *args: marked)


@infer_getattr
class _Methods(AttributeTemplate):
    """Compiles `state.method(x)` as `method(state, x)`.

    numba's `overload_method` would claim the name on every NamedTuple, fields included.
    """

    key = types.BaseNamedTuple

    def generic_resolve(self, state: Any, name: str) -> Any:
        method = vars(state.instance_class).get(name)
        return types.BoundFunction(_call_of(method), state) if inspect.isfunction(method) else None


@cache
def _call_of(method: Any) -> type:
    class Call(AbstractTemplate):
        key = (types.BaseNamedTuple, method)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            function = self.context.resolve_value_type(method)
            arguments = self.this, *arguments
            return function.get_call_type(self.context, arguments, keywords).as_method()

    @lower_builtin(Call.key, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function = context.typing_context.resolve_value_type(method)
        return context.get_function(function, signature)(builder, arguments)

    return Call
