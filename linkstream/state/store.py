"""A shard's RocksDB: a local copy of what its changelog has committed."""

import shutil
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import cast

from rocksdict import (
    BlockBasedOptions,
    Cache,
    DBCompactionStyle,
    DBCompressionType,
    Options,
    Rdict,
    ReadOptions,
    WriteBatch,
    WriteOptions,
)

from linkstream.schemas.columns import Bytes, Entries, in_lists
from linkstream.schemas.errors import LinkstreamError

MIB = 1 << 20
WRITE_BUFFER = 32 * MIB  # of rows, before RocksDB writes a file
KEYS_PER_GET = 64  # RocksDB sorts each call's keys, and sets memory aside for each


class DamagedStoreError(Exception):
    """The folder fails RocksDB's checks. It can be deleted and restored from the changelog."""

    def __init__(self, folder: Path, cause: str) -> None:
        super().__init__(cause)
        self.folder = folder


@cache
def _block_cache() -> Cache:
    return Cache(64 * MIB)


def _options() -> Options:
    blocks = BlockBasedOptions()
    blocks.set_block_cache(_block_cache())
    blocks.set_bloom_filter(10, False)
    options = Options(raw_mode=True)
    options.set_block_based_table_factory(blocks)
    options.set_write_buffer_size(WRITE_BUFFER)
    options.set_memtable_prefix_bloom_ratio(0.02)
    options.set_memtable_whole_key_filtering(True)
    options.set_compaction_style(DBCompactionStyle.universal())
    options.set_level_zero_file_num_compaction_trigger(8)  # half the rewriting, for a few more filters to probe
    options.set_compression_type(DBCompressionType.none())  # rows are mostly floats, and reads would take twice as long
    options.set_keep_log_file_num(2)
    return options


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with self._explained():
            self._db = Rdict(str(folder), _options())
            self._db.set_options({"periodic_compaction_seconds": "86400"})  # so that deleted rows leave the disk
        self._unkept = ReadOptions()  # a row that is read stays in the shard's own cache
        self._unkept.fill_cache(False)  # type: ignore[call-arg]
        # With no write-ahead log a crash loses whole recent batches, which the changelog still holds.
        self._unlogged = WriteOptions()
        self._unlogged.disable_wal = True  # type: ignore[method-assign, assignment]

    def get(self, keys: Bytes) -> list[bytes | None]:
        values: list[bytes | None] = []
        with self._explained():
            for some in in_lists(keys):
                for at in range(0, len(some), KEYS_PER_GET):
                    values += cast(list[bytes | None], self._db.get(some[at : at + KEYS_PER_GET], None, self._unkept))
        return values

    def write(self, *parts: Entries) -> None:
        """Atomically. A key's last value wins."""
        batch = WriteBatch(raw_mode=True)
        for part in parts:
            for keys, values in zip(in_lists(part.keys), in_lists(part.values), strict=True):
                if all(values):
                    deque(map(batch.put, keys, values, strict=True), maxlen=0)
                else:
                    for key, value in zip(keys, values, strict=True):
                        batch.put(key, value) if value else batch.delete(key)
        with self._explained():
            self._db.write(batch, self._unlogged)

    def items(self, start: bytes, end: bytes | None = None) -> Iterator[tuple[bytes, bytes]]:
        """The entries from `start` up to, but not including, `end`."""
        with self._explained():
            cursor = self._db.iter()
            cursor.seek(start)
            while cursor.valid():
                if end and cursor.key() >= end:
                    return
                yield cursor.key(), cursor.value()
                cursor.next()
            cursor.status()  # a damaged file also makes the cursor invalid

    @property
    def disk_bytes(self) -> int:
        names = ("rocksdb.total-sst-files-size", "rocksdb.cur-size-all-mem-tables")
        return sum(self._db.property_int_value(name) or 0 for name in names)

    def close(self) -> None:
        try:
            with self._explained():
                self._db.close()
        finally:
            del self._db  # a live handle would keep the folder's lock

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # rocksdict raises no narrower class
            if any(sign in str(error) for sign in ("Corruption", "No such file", "Invalid argument", "line ")):
                raise DamagedStoreError(self.folder, str(error)) from None
            raise LinkstreamError(f"RocksDB failed in {self.folder}: {error}") from None


def destroy(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
