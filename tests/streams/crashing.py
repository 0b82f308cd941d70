"""`linkstream`, but it kills itself at one step of a commit: CRASH_AT=<stage>:<step>:<which commit>."""

import os
import signal
from contextvars import ContextVar

from aiokafka import AIOKafkaProducer

from linkstream.cli.main import main
from linkstream.state.store import Store
from linkstream.streams.task import Task

STEPS = ["before sending", "while sending", "before committing", "after committing", "after writing RocksDB"]
is_doomed = ContextVar("is_doomed", default=False)


def arm(stage, step, countdown):
    commit, send, finish, write = (
        Task.commit,
        AIOKafkaProducer.send_batch,
        AIOKafkaProducer.commit_transaction,
        Store.write,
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

    def write_store(*arguments):
        write(*arguments)
        reach("after writing RocksDB")

    Task.commit, Store.write = counted_commit, write_store
    AIOKafkaProducer.send_batch, AIOKafkaProducer.commit_transaction = send_batch, commit_transaction


if __name__ == "__main__":
    stage, step, countdown = os.environ["CRASH_AT"].split(":")
    arm(stage, step, int(countdown))
    main()
