"""Replaces a library's method with a wrapper, and puts it back without disturbing anyone else's."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any

import wrapt

Function = Callable[..., Any]
MakeWrapper = Callable[["Seam"], Function]

# `ObjectProxy` became a subclass of the real base in wrapt 2; `FunctionWrapper` has that base in both.
_WRAPT_PROXY = next(base for base in reversed(wrapt.FunctionWrapper.__mro__) if base is not object)


def _call_as_method(attribute: Any, owner: type, instance: object, /, *args: Any, **kwargs: Any) -> Any:
    """A wrapt wrapper only learns its instance by being bound, and a mock or static method never gets it."""
    bind = getattr(type(attribute), "__get__", None)
    return (bind(attribute, instance, owner) if bind else attribute)(*args, **kwargs)


class Seam:
    """One patched attribute. A wrapper that could not be removed must call straight through once not `live`.

    The wrapper goes beneath those made with wrapt, as OpenTelemetry's are. Their `uninstrument()` removes
    whichever one is outermost, and that way it is always their own.
    """

    def __init__(self, owner: object, name: str, make_wrapper: MakeWrapper) -> None:
        self.owner, self.name = owner, name
        self.live = True
        holder, slot = self._innermost()
        self._replaced = replaced = vars(owner)[name] if holder is owner else getattr(holder, slot)
        self.original: Function = replaced
        if isinstance(owner, type) and type(replaced) is not FunctionType:
            self.original = functools.partial(_call_as_method, replaced, owner)
        self._wrapper = functools.wraps(replaced)(make_wrapper(self))
        setattr(holder, slot, self._wrapper)

    def remove(self) -> None:
        self.live = False
        holder, slot = self._innermost()
        if getattr(holder, slot, None) is self._wrapper:
            setattr(holder, slot, self._replaced)

    def _innermost(self) -> tuple[object, str]:
        holder, slot, function = self.owner, self.name, vars(self.owner).get(self.name)
        while issubclass(type(function), _WRAPT_PROXY):
            holder, slot, function = function, "__wrapped__", function.__wrapped__  # type: ignore[union-attr]
        return holder, slot


class Seams:
    """Every patch that is in place."""

    def __init__(self) -> None:
        self._seams: dict[tuple[object, str], Seam] = {}
        self._lock = threading.RLock()  # a transport class is patched by whichever thread first uses it

    def __len__(self) -> int:
        return len(self._seams)

    def patch(self, owner: object, name: str, make_wrapper: MakeWrapper) -> None:
        # One class can come under two module names, as with `httpx2.alias_httpx()`.
        with self._lock:
            if (owner, name) not in self._seams:
                self._seams[owner, name] = Seam(owner, name, make_wrapper)

    def remove(self, *, keep: int = 0) -> None:
        """Undo the patches after the first `keep`."""
        with self._lock:
            while len(self._seams) > keep:
                self._seams.popitem()[1].remove()
