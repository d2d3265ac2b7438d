"""The blocking classes. Each method runs its async twin to the end, in the caller's thread.

Editors cannot see through `twin_of`, so each module here has a stub with the full signatures and
docstrings. `make stubs` writes those from the async classes, and a test keeps them up to date.
"""

from collections.abc import AsyncGenerator, Callable, Collection, Coroutine, Iterator
from functools import wraps
from inspect import iscoroutinefunction, isfunction, signature
from types import GenericAlias
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, get_args, get_origin

from wallet.remote.blocking import drive, drive_each

A = TypeVar("A", covariant=True)
B = TypeVar("B", bound=type)
T = TypeVar("T")
P = ParamSpec("P")


class Blocking(Generic[A]):
    """The base of a blocking class. `core` is the async object that does the work."""

    def __init__(self, core: A) -> None:
        self.core = core


def twin_of(source: type, without: Collection[str] = ()) -> Callable[[B], B]:
    """Gives a class each public async method and property of `source` that it does not declare."""

    def complete(kind: B) -> B:
        declared = {*without, *vars(kind), *kind.__annotations__}
        for name, member in vars(source).items():
            if not (name.startswith("_") or name in declared) and (twin := _twin(member)):
                setattr(kind, name, twin)
        return kind

    return complete


def _twin(member: Any) -> object:
    if isinstance(member, property) and (read := member.fget):
        return property(wraps(read)(lambda self: read(self.core)))
    if iscoroutinefunction(member):
        return blocking(member)
    returned: object = get_origin(member.__annotations__["return"]) if isfunction(member) else None
    return _blocking_each(member) if returned is AsyncGenerator else None


def blocking(
    method: Callable[Concatenate[A, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Blocking[A], P], T]:
    """Returns the blocking twin of an async method."""

    @wraps(method)
    def call(self: Blocking[A], /, *arguments: P.args, **options: P.kwargs) -> T:
        return drive(method(self.core, *arguments, **options))

    return call


def _blocking_each(method: Callable[..., AsyncGenerator[T, None]]) -> Callable[..., Iterator[T]]:
    @wraps(method)
    def call(self: Blocking[A], /, *arguments: object, **options: object) -> Iterator[T]:
        return drive_each(method(self.core, *arguments, **options))

    returned = GenericAlias(Iterator, get_args(method.__annotations__["return"])[0])
    call.__annotations__ = method.__annotations__ | {"return": returned}
    call.__dict__["__signature__"] = signature(method).replace(return_annotation=returned)
    return call
