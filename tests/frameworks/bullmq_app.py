import asyncio
import os
import sys

import gate
from bullmq import Job, Queue, Worker

OPTIONS = {"connection": gate.BROKER}


async def process(_job: Job, _token: str) -> None:
    await asyncio.to_thread(gate.job)


async def main() -> None:
    if sys.argv[1] == "work":
        Worker("jobs", process, {**OPTIONS, "concurrency": int(os.environ.get("CONCURRENCY", "1"))})
        await asyncio.Event().wait()
    queue = Queue("jobs", OPTIONS)
    if sys.argv[1] == "pause":
        await queue.pause()
    for delay in gate.delays():
        await queue.add("job", {}, {"delay": delay * 1000, "priority": int(os.environ.get("PRIORITY", "0"))})
    await queue.close()


asyncio.run(main())
