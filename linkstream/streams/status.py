"""Where a deployment stands, from its board and the ends of its topics."""

from typing import Any

from linkstream.schemas.settings import Settings
from linkstream.schemas.times import clock, format_time
from linkstream.streams import dead_letters
from linkstream.streams.board import Board, RefreshNote, ShardNote
from linkstream.streams.inputs import input_bounds, input_name
from linkstream.streams.topics import PROGRESS, SHUFFLE, find_topics

STALE_MS = 15_000  # an owner that has been silent this long is gone


async def status(settings: Settings) -> dict[str, list[dict[str, Any]]]:
    topics = find_topics(settings)
    board, shuffle = await Board(topics.own[PROGRESS](0)).look(settings), topics.own[SHUFFLE]
    held = await input_bounds(settings, [shuffle, *topics.inputs.values()])
    shards = [
        {
            "shard": shard,
            "owner": _owner(note),
            "lag": _lag(note, held[shuffle(shard)].stop),
            "held": note.held,
            "watermark": _time(note.time),
            "events": note.events,
            "late": note.late,
            "duplicates": note.duplicates,
            "state_bytes": note.state_bytes,
        }
        for shard, note in sorted(board.shards.items())
    ]
    inputs = [
        {"input": note.name, "lag": offsets.stop - note.position, "newest_event": _time(note.progress.newest)}
        for partition, offsets in held.items()
        if (note := board.inputs.get(input_name(partition)))
    ]
    refresh = [{"last_refresh": _time(note.boundary), "owner": _owner(note)} for note in [board.refresh] if note]
    letters = [
        {"last_dead_letter": f"{each.topic}/{each.partition}@{each.offset}", "reason": each.reason}
        for each in await dead_letters.latest(settings, topics)  # its `detail` may quote a client's data
    ]
    return {"shards": shards, "inputs": inputs, "dead_letters": letters, "refresh": refresh}


def _lag(note: ShardNote, end: int) -> int:
    """Workers add reports to the shuffle all the time, so its end is ahead of even the freshest note."""
    return note.lag if _owner(note) and note.lag is not None else end - note.position


def _owner(note: ShardNote | RefreshNote) -> str | None:
    return note.owner if clock() - note.posted < STALE_MS else None


def _time(milliseconds: int) -> str | None:
    return format_time(milliseconds) if milliseconds else None
