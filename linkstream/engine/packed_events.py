"""Events as two NumPy arrays, from route to their records.

A shard's step is a dozen small selections. On a frame each would be a call per column, and cost more than its work.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from linkstream.encoders.kernels import AHEAD, LINE, copy, copy_memory, kernel, prefetch
from linkstream.schemas.columns import BINARY, Packed, as_arrow
from linkstream.state.spans import Spans

TEXTS = ("relation", "id", "src", "dst", "category", "raw")  # `raw` is the input record, if it may be needed
RELATION, ID, SRC, DST, CATEGORY, RAW = range(len(TEXTS))
HEAD = np.dtype(
    [
        ("ts", "<i8"),
        ("amount", "<f8"),
        ("read", "<i8"),  # the clock when route read it,
        ("offset", "<i8"),  # and where
        ("partition", "<i4"),
        ("ends", "<i4", len(TEXTS)),  # of its texts, which follow each other from `start`
        ("sends", "?"),  # whether this shard has the sender,
        ("receives", "?"),  # and the receiver
        ("position", "<i8"),  # its shuffle offset, which orders identical events
        ("start", "<i8"),
    ],
    align=True,
)


class PackedEvents:
    """An absent id or category is empty text. Selections share `text`."""

    def __init__(self, heads: np.ndarray, text: np.ndarray) -> None:
        text.flags.writeable = False  # one type, so that Numba compiles once
        self.heads, self.text, self._columns = heads, text, dict[str, Packed]()

    @classmethod
    def of(cls, events: pl.DataFrame, raw: Spans | None = None, **numbers: Any) -> PackedEvents:
        """From EVENT columns, with both ends owned. `numbers` are further fields of HEAD."""
        heads, texts = np.zeros(len(events), HEAD), [Spans.of(events[name]) for name in TEXTS[:RAW]]
        given = {name: events[name].to_numpy() for name in ("ts", "amount")} | {"sends": True, "receives": True}
        for name, values in (given | numbers).items():
            heads[name] = values
        spans = np.stack([each.places for each in (*texts, *filter(None, [raw]))])
        _pack(spans, heads, text := np.empty(spans[..., 1].sum() + spans[..., 1].size, np.uint8))
        return cls(heads, text)

    @classmethod
    def joined(cls, parts: Sequence[PackedEvents], with_raw: bool = True) -> PackedEvents:
        """A copy whose text is in order, with no gaps. Only a sender's shard ever keeps `raw`."""
        heads, first, size = np.empty(sum(map(len, parts)), HEAD), 0, 0
        text = np.empty(sum(int(part.sizes.sum()) for part in parts), np.uint8)
        for part in parts:
            first, size = first + len(part), _append(part.heads, part.text, with_raw, heads[first:], text, size)
        return cls(heads, text[:size])

    def __len__(self) -> int:
        return len(self.heads)

    def __getitem__(self, name: str) -> Any:
        """A text as `Packed`, or a field of HEAD."""
        if name not in TEXTS:
            return self.heads[name]
        if name not in self._columns:
            which, bounds = TEXTS.index(name), np.zeros(len(self) + 1, np.int64)
            _measure(self.heads, which, bounds)
            _gather(self.heads, self.text, which, data := np.empty(bounds[-1], np.uint8), bounds)
            self._columns[name] = Packed(data, bounds).frozen()
        return self._columns[name]

    @property
    def sizes(self) -> np.ndarray:
        """The bytes of each event's text."""
        return self.heads["ends"][:, RAW]

    @property
    def has_id(self) -> np.ndarray:
        return self.heads["ends"][:, ID] > self.heads["ends"][:, RELATION]

    @property
    def is_forget(self) -> np.ndarray:
        return self.heads["ends"][:, RELATION] == 0

    def between(self, start: int, end: int | None = None) -> PackedEvents:
        return self if len(heads := self.heads[start:end]) == len(self) else PackedEvents(heads, self.text)

    def take(self, rows: np.ndarray) -> PackedEvents:
        return PackedEvents(self.heads.take(rows), self.text)

    def filter(self, marked: np.ndarray) -> PackedEvents:
        return self if marked.all() else self.take(np.flatnonzero(marked))

    def frame(self, *names: str) -> pl.DataFrame:
        return pl.DataFrame([pl.Series(name, self._array(name)) for name in names])

    def _array(self, name: str) -> pa.Array | np.ndarray:
        if name not in TEXTS:
            return self.heads[name].copy()
        return as_arrow(self[name], BINARY if name == "raw" else pa.large_string(), has_nulls=name != "dst")


NO_EVENTS = PackedEvents(np.zeros(0, HEAD), np.zeros(0, np.uint8))


@kernel
def text_bounds(head, which):  # type: ignore[no-untyped-def]
    return head.start + (head.ends[which - 1] if which else 0), head.start + head.ends[which]


@kernel
def _pack(spans: np.ndarray, heads: np.ndarray, text: np.ndarray) -> None:
    end = 0
    for i, head in enumerate(heads):
        head.start = end
        for which in range(len(TEXTS)):
            if which < len(spans) and spans[which, i, 1] > 0:
                copy_memory(spans[which, i, 0], np.int64(text.ctypes.data) + end, spans[which, i, 1])
                end += spans[which, i, 1]
            head.ends[which] = end - head.start


@kernel
def _append(heads, text, with_raw, new_heads, new_text, end):  # type: ignore[no-untyped-def]
    for i, head in enumerate(heads):
        for line in range(2):
            prefetch(text, heads[min(i + AHEAD, len(heads) - 1)].start + line * LINE)
        size = head.ends[RAW if with_raw and head.sends else CATEGORY]
        copy_memory(np.int64(text.ctypes.data) + head.start, np.int64(new_text.ctypes.data) + end, size)
        new_heads[i] = head
        new_heads[i].start, new_heads[i].ends[RAW], end = end, size, end + size
    return end


@kernel
def _measure(heads: np.ndarray, which: int, bounds: np.ndarray) -> None:
    for i, head in enumerate(heads):
        start, end = text_bounds(head, which)
        bounds[i + 1] = bounds[i] + end - start


@kernel
def _gather(heads: np.ndarray, text: np.ndarray, which: int, data: np.ndarray, bounds: np.ndarray) -> None:
    for i, head in enumerate(heads):
        start, end = text_bounds(head, which)
        copy(text[start:end], data[bounds[i] :])
