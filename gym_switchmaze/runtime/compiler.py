"""The bridge from rules (see `gym_switchmaze.rules`) to machine code. Only this file knows numba.

Each rule is compiled on its own, to a function that takes the addresses of its states. The
compiled training loop calls agents and detectors through those addresses, so a new combination of
parts compiles nothing. With NUMBA_DISABLE_JIT=1, the same calls run the rules as Python.
"""

import ctypes
import gc
import hashlib
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import Any
from weakref import WeakValueDictionary

import numba
import numpy as np
from llvmlite import binding
from numba import types
from numba.core import cgutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.core.targetconfig import ConfigStack
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.extending import (
    NativeValue,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    models,
    overload,
    register_model,
    unbox,
)

from gym_switchmaze.rules import MARKED, is_rule

#: What compiling raises for code outside numba's subset.
COMPILE_ERRORS = NumbaError, UnsupportedBytecodeError

# Without reference counting (`_nrt`), passing arrays between rules is free.
_FAST = {"error_model": "numpy", "_nrt": False}
_CHECKED = {"error_model": "numpy", "_nrt": True, "boundscheck": True}
_OUR_PACKAGES = ("gym_switchmaze.", "switchmaze_detectors.", "switchmaze_agents.")
_lock = threading.RLock()
# What the addresses stand for when rules are interpreted.
_pinned: WeakValueDictionary[int, "Pinned"] = WeakValueDictionary()
_interpreted: dict[int, Callable[..., None]] = {}
_types: dict[Any, Any] = {}


class Pinned:
    """A state that compiled code can find by address. Its arrays stay shared with Python."""

    def __init__(self, state: Any) -> None:
        self.state = state
        # numba is slow to find a type, and a short run would spend most of its time on that.
        if (traits := _traits(state)) not in _types:
            _types[traits] = _Address(numba.typeof(state))
        self.type = _types[traits]
        self._struct = _as_c(state)
        self.address = ctypes.addressof(self._struct)
        _pinned[self.address] = self


def is_ours(code: Any) -> bool:
    """Whether a class or function is built in."""
    return code.__module__.startswith(_OUR_PACKAGES)


def address_of(function: Callable[..., None], *states: Pinned, checked: bool = False) -> int:
    """Compile `function(*states)`, for `call_address`. `checked` adds bounds checks."""
    if numba.config.DISABLE_JIT:
        _interpreted[id(function)] = function
        return id(function)
    compiled = _compiled(function, states, checked, nogil=False)
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def bind(
    function: Callable[..., None], *states: Pinned, checked: bool = False, nogil: bool = False
) -> Callable[[], None]:
    """Return a callable that runs `function(*states)` compiled, and raises what that raises."""
    if numba.config.DISABLE_JIT:
        return partial(_interpret, function, *states)
    entry = _compiled(function, states, checked, nogil).entry_point
    bound = partial(entry, *(state.address for state in states))
    bound.states = states  # type: ignore[attr-defined]  # the addresses must outlive the callable
    return bound


@cache
def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a rule that takes plain arrays and numbers, always of the same types."""
    if numba.config.DISABLE_JIT:
        return np.errstate(over="ignore")(function)
    with _lock:
        return _compile(partial(numba.njit, nogil=True, **_FAST), function, function, "")


def call_address(code: int, first: int, second: int) -> None:
    """In a rule: run the code from `address_of` on the states at two addresses."""
    _interpret(_interpreted[code], _pinned[first], _pinned[second])


@overload(call_address, jit_options={**_FAST, "forceinline": True})
def _call_address(code, first, second):  # type: ignore[no-untyped-def]
    return lambda code, first, second: _call_native(code, first, second)


@intrinsic
def _call_native(context: Any, code: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convention, kinds = context.call_conv, (types.voidptr, types.voidptr)
        pointer = convention.get_function_type(types.none, kinds).as_pointer()
        function = builder.inttoptr(arguments[0], pointer)
        states = [builder.inttoptr(address, cgutils.voidptr_t) for address in arguments[1:]]
        status, _ = convention.call_function(builder, function, types.none, kinds, states)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.void(types.int64, types.int64, types.int64), generate


class _Address(types.Type):
    """A state where it lies, which Python passes as an integer."""

    def __init__(self, state: Any) -> None:
        self.state, self.instance_class = state, state.instance_class
        super().__init__(f"&{state}")

    @property
    def key(self) -> Any:
        return self.state

    def field(self, name: str) -> Any:
        kind = self.state[self.state.fields.index(name)]
        return _Address(kind) if isinstance(kind, types.NamedTuple) else kind


register_model(_Address)(models.OpaqueModel)


@lower_getattr_generic(_Address)
def _field_at(context: Any, builder: Any, kind: Any, address: Any, name: str) -> Any:
    state = builder.bitcast(address, context.get_value_type(kind.state).as_pointer())
    field = cgutils.gep_inbounds(builder, state, 0, kind.state.fields.index(name))
    nested = isinstance(kind.field(name), _Address)
    return builder.bitcast(field, cgutils.voidptr_t) if nested else builder.load(field)


@intrinsic
def _state_at(context: Any, kind: Any) -> Any:
    """A state as its rules take it: a copy of its fields, unless it is `read_in_place`."""
    in_place = hasattr(kind.instance_class, "_in_place")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = context.get_value_type(kind.state).as_pointer()
        return arguments[0] if in_place else builder.load(builder.bitcast(arguments[0], pointer))

    return (kind if in_place else kind.state)(kind), generate


class _StateModel(models.TupleModel):
    """Passes a state as one value. numba would pass each of its hundreds of words by itself."""

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    from_argument = as_argument


@register_model(types.NamedTuple)
def _model_of(manager: Any, kind: Any) -> Any:
    return (_StateModel if is_rule(kind.instance_class) else models.TupleModel)(manager, kind)


@unbox(_Address)
def _unbox_address(kind: Any, number: Any, unboxer: Any) -> Any:
    address = unboxer.pyapi.long_as_longlong(number)
    return NativeValue(unboxer.builder.inttoptr(address, unboxer.context.get_value_type(kind)))


def _traits(value: Any) -> Any:
    """All that decides a value's type in numba."""
    if isinstance(value, tuple):
        return type(value), *map(_traits, value)
    array = np.asarray(value)
    flags, dtype = array.flags, array.dtype
    layout = array.ndim, flags.c_contiguous, flags.f_contiguous, flags.writeable
    return type(value), dtype, dtype.isalignedstruct, layout


def _as_c(value: Any) -> Any:
    """A value as numba lays it out. Its arrays have no owner, so nothing counts references."""
    if isinstance(value, np.ndarray):
        words = 0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides
        return (ctypes.c_ssize_t * len(words))(*words)
    if isinstance(value, tuple):
        members = [_as_c(each) for each in value]
        return _struct_of(tuple(map(type, members)))(*members)
    return np.ctypeslib.as_ctypes_type(np.asarray(value).dtype)(value)


@cache
def _struct_of(members: tuple[type, ...]) -> type:
    fields = [(f"member{index}", kind) for index, kind in enumerate(members)]
    return type("State", (ctypes.Structure,), {"_fields_": fields})


_RETURNED = "it returned a value, but a rule reports only through `steps`"


def _interpret(function: Callable[..., Any], *states: Pinned) -> None:
    with np.errstate(all="ignore"):  # as when compiled: integers wrap, and 1 / 0 is infinite
        if function(*(each.state for each in states)) is not None:
            raise TypeError(_RETURNED)


def _compiled(function: Any, states: tuple[Pinned, ...], checked: bool, nogil: bool) -> Any:
    with _lock:
        return _entry(function, tuple(state.type for state in states), checked, nogil)


@cache
def _entry(function: Any, addresses: tuple[Any, ...], checked: bool, nogil: bool) -> Any:
    def two(first: Any, second: Any) -> None:
        if function(_state_at(first), _state_at(second)) is not None:
            raise TypeError(_RETURNED)

    def three(first: Any, second: Any, third: Any) -> None:
        function(_state_at(first), _state_at(second), _state_at(third))

    _register(function)
    options = {"nogil": nogil, "no_cfunc_wrapper": True, **(_CHECKED if checked else _FAST)}
    compiler = partial(numba.njit, types.void(*addresses), **options)
    entry = {2: two, 3: three}[len(addresses)]
    version = None if checked else f"{addresses}{nogil}"
    return _compile(compiler, entry, function, version).overloads[addresses]


@contextmanager
def _without_collecting() -> Iterator[None]:
    """numba makes so many objects that the collector would take a tenth of its time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


@_without_collecting()
def _compile(compiler: Any, entry: Any, origin: Any, version: str | None) -> Any:
    """Compile `entry`: through the disk cache if it has a `version` and `origin` is ours."""
    for marked in filter(inspect.isfunction, MARKED):
        _register(marked)
    if version is not None and is_ours(origin):
        # numba's cache ignores edits to callees, and two processes that add different signatures
        # to one function can swap them. A name of its own for each version avoids both.
        entry = FunctionType(entry.__code__, entry.__globals__, closure=entry.__closure__)
        entry.__qualname__ = f"{origin.__qualname__}.{_fingerprint(origin, version)}"
        try:
            return compiler(cache=True)(entry)
        except (RuntimeError, OSError):
            pass  # nowhere to cache, or a full disk
    return compiler()(entry)


def _fingerprint(origin: Any, version: str) -> str:
    """A hash of the version, the processor and every source file that `origin` can reach."""
    digest = hashlib.sha256(f"{version}{binding.get_host_cpu_name()}".encode())
    modules = [origin.__module__, __name__]
    for name in modules:
        digest.update(_source(name))
        for key, value in vars(sys.modules[name]).items():
            if key.isupper() and isinstance(value, int | float | tuple):
                digest.update(repr(value).encode())
            elif is_rule(value) and value.__module__ not in modules:
                modules.append(value.__module__)
    return digest.hexdigest()[:16]


@cache
def _source(module: str) -> bytes:
    return Path(inspect.getfile(sys.modules[module])).read_bytes()


class _Fragment(JITCodeLibrary):
    """A function that is only ever inlined, and so needs no machine code of its own."""

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, env: None)

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def _optimize_final_module(self) -> None:
        """Its caller's optimisation will cover it."""


class _FragmentCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        super().__init__(typing, target, _Fragment(target.codegen(), "fragment"), *others)


_registered: set[Any] = set()


def _register(function: Any) -> None:
    """Let rules call a function. It checks its bounds exactly when its caller does."""
    if function in _registered:
        return
    _registered.add(function)

    def implement(options: dict[str, Any]) -> None:
        def if_caller_matches(*arguments: Any, **keywords: Any) -> Any:
            return function if ConfigStack().top().nrt == options["_nrt"] else None

        inlined = {**options, "forceinline": True, "no_cfunc_wrapper": True}
        overload(function, jit_options=inlined, strict=False)(if_caller_matches)

    implement({**_FAST, "pipeline_class": _FragmentCompiler})
    implement(_CHECKED)
    # A function that reaches a worker by value is marked, but not listed in MARKED.
    used = inspect.getclosurevars(function)
    for value in (*used.globals.values(), *used.nonlocals.values()):
        if inspect.isfunction(value) and is_rule(value):
            _register(value)


@infer_getattr
class _Methods(AttributeTemplate):
    """Compiles `state.method(x)` as `method(state, x)`.

    numba's `overload_method` would claim the name on every NamedTuple, fields included.
    """

    key = types.BaseNamedTuple

    def generic_resolve(self, state: Any, name: str) -> Any:
        if not is_rule(state.instance_class):
            return None
        # Looking up a field that is withheld from this rule raises, and says why.
        method = getattr(state.instance_class, name, None)
        return types.BoundFunction(_call_of(method), state) if inspect.isfunction(method) else None


@infer_getattr
class _Fields(_Methods):
    key = _Address

    def generic_resolve(self, address: Any, name: str) -> Any:
        is_field = name in address.state.fields
        return address.field(name) if is_field else super().generic_resolve(address, name)


@cache
def _call_of(method: Any) -> type:
    _register(method)

    class Call(AbstractTemplate):
        key = (types.BaseNamedTuple, method)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            self.context.refresh()  # the method may have been registered during this compilation
            function = self.context.resolve_value_type(method)
            arguments = self.this, *arguments
            return function.get_call_type(self.context, arguments, keywords).as_method()

    @lower_builtin(Call.key, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function = context.typing_context.resolve_value_type(method)
        return context.get_function(function, signature)(builder, arguments)

    return Call
