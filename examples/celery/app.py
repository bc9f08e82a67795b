"""A Celery worker and producer."""

import os

import jobs
from celery import Celery

app = Celery(broker=jobs.BROKER)
app.conf.update(
    task_default_queue=jobs.QUEUE,
    # Redis then shows a task for as long as it runs.
    task_acks_late=True,
    # A task that one worker has prefetched is out of reach of those that start later.
    worker_prefetch_multiplier=1,
)
do = app.task(jobs.do, name="do")


def work() -> None:
    app.worker_main(["worker", "--concurrency=1", "--without-mingle", "--without-gossip"])


def produce(batch: list[str]) -> None:
    countdown = float(os.environ.get("COUNTDOWN", "0")) or None
    for job in batch:
        do.apply_async([job], countdown=countdown)


if __name__ == "__main__":
    jobs.main(work, produce)
