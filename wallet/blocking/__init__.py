"""The blocking classes. Each method runs its async twin to the end, in the caller's thread.

Editors cannot see through `blocking`, so each module here has a stub with the full signatures and
docstrings. `make stubs` writes those from the async classes, and a test keeps them up to date.
"""

from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from functools import wraps
from types import GenericAlias
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, get_args

from wallet.remote.blocking import drive, drive_each

A = TypeVar("A", covariant=True)
T = TypeVar("T")
P = ParamSpec("P")


class Blocking(Generic[A]):
    """The base of a blocking class. `core` is the async object that does the work."""

    def __init__(self, core: A) -> None:
        self.core = core


def blocking(
    method: Callable[Concatenate[A, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Blocking[A], P], T]:
    """Returns the blocking twin of an async method."""

    @wraps(method)
    def call(self: Blocking[A], /, *arguments: P.args, **options: P.kwargs) -> T:
        return drive(method(self.core, *arguments, **options))

    return call


def blocking_each(
    method: Callable[Concatenate[A, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate[Blocking[A], P], Iterator[T]]:
    """Returns the blocking twin of a method that returns an async generator."""

    @wraps(method)
    def call(self: Blocking[A], /, *arguments: P.args, **options: P.kwargs) -> Iterator[T]:
        return drive_each(method(self.core, *arguments, **options))

    # `help` reads the signature of `__wrapped__`, so that gets a copy with the true return type.
    returned = GenericAlias(Iterator, get_args(method.__annotations__["return"])[0])
    call.__annotations__ = method.__annotations__ | {"return": returned}
    call.__wrapped__ = _annotated(method, call.__annotations__)
    return call


def _annotated(function: Any, annotations: dict[str, Any]) -> Any:
    copy = type(function)(function.__code__, function.__globals__, None, function.__defaults__)
    copy.__kwdefaults__, copy.__annotations__ = function.__kwdefaults__, annotations
    return copy
