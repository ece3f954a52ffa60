"""Compiles a format's markers, the byte patterns that pick out the few events that are worth parsing."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable

from faultlens.classification.formats.base import Format

Test = Callable[[bytes], object]

_first_literal = re.compile(rb"\\\W|[\w\":-]").match


@functools.cache
def searches_for(api: Format) -> tuple[tuple[Test, ...], Test]:
    """A search for each marker, and one for output."""
    markers = tuple(re.compile(marker).search for marker in api.markers)
    return markers, re.compile(api.output_marker).search


@functools.cache
def unmarked(api: Format, shape: bytes) -> Test:
    """Tests in one call that bytes start with the pattern `shape`, and hold none of the markers."""
    return re.compile(shape + b"".join(map(_absent, api.markers)), re.DOTALL).match


def _absent(marker: bytes) -> bytes:
    """Skips from each place where the marker could begin to the next, which `re` does at great speed."""
    found = _first_literal(marker)
    if found is None:
        raise ValueError(f"a marker must begin with a literal character: {marker!r}")
    first, rest = found[0], marker[found.end() :]
    return rb"(?=[^%s]*+(?:%s(?!%s)[^%s]*+)*+\Z)" % (first, first, rest, first)
