"""`linkstream`, but it kills itself at one step of a commit: CRASH_AT=<stage>:<step>:<which commit>.

Its releases and transactions are small and its rows are saved early, so that a short life reaches all three.
"""

import os
import signal
from contextvars import ContextVar

from aiokafka import AIOKafkaProducer

from linkstream.cli.main import main
from linkstream.engine import ordering
from linkstream.streams import local, update
from linkstream.streams.engine_thread import EngineThread
from linkstream.streams.task import Task

STEPS = ["before sending", "while sending", "before committing", "after committing", "after writing RocksDB"]
is_doomed = ContextVar("is_doomed", default=False)


def arm(stage, step, countdown):
    commit, send, finish, run = (
        Task.commit,
        AIOKafkaProducer.send_batch,
        AIOKafkaProducer.commit_transaction,
        EngineThread.run,
    )

    def reach(point):
        if point == step and is_doomed.get():
            os.kill(os.getpid(), signal.SIGKILL)

    async def counted_commit(task, writer, parcels):
        nonlocal countdown
        countdown -= task.stage == stage and sum(len(parcel.values) for parcel in parcels) > 1
        is_doomed.set(countdown <= 0 and task.stage == stage)
        reach("before sending")
        return await commit(task, writer, parcels)

    async def send_batch(*arguments, **options):
        await (answer := await send(*arguments, **options))
        reach("while sending")
        return answer

    async def commit_transaction(producer):
        reach("before committing")
        await finish(producer)
        reach("after committing")

    def run_on_engine(engine, work, *arguments):
        result = run(engine, work, *arguments)
        if work.__name__ in ("_settle", "_route"):
            result.add_done_callback(lambda _: reach("after writing RocksDB"))
        return result

    Task.commit, EngineThread.run = counted_commit, run_on_engine
    AIOKafkaProducer.send_batch, AIOKafkaProducer.commit_transaction = send_batch, commit_transaction


if __name__ == "__main__":
    stage, step, countdown = os.environ["CRASH_AT"].split(":")
    ordering.LARGEST_RELEASE = update.LARGEST_RELEASE = 200
    update.EVENTS_PER_TRANSACTION = 300
    local.LocalCopy.save.__defaults__ = (100,)
    arm(stage, step, int(countdown))
    main()
