"""The folder under `state_dir` in which one stream worker keeps its shards."""

import fcntl
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from linkstream.schemas.settings import Settings
from linkstream.schemas.times import clock
from linkstream.state.store import destroy
from linkstream.streams.topics import TOMBSTONE_RETENTION


@contextmanager
def claimed_home(settings: Settings) -> Iterator[Path]:
    """The first `worker-N` that no other process holds, so that workers can share a `state_dir`."""
    for number in count():
        home = settings.state_dir / settings.name / f"worker-{number}"
        home.mkdir(parents=True, exist_ok=True)
        with (home / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            yield home
            return


def remove_stale_shards(home: Path, owned: Collection[Path]) -> None:
    """A shard that moved away keeps its folder for as long as a return could make use of it."""
    for folder in home.glob("shard-*"):
        if folder not in owned and clock() - folder.stat().st_mtime * 1000 > TOMBSTONE_RETENTION:
            destroy(folder)
