import os

import gate
from celery import Celery

app = Celery(broker=gate.BROKER)
app.conf.task_default_queue = os.environ.get("QUEUE", "jobs")
app.conf.update(task_acks_late=True, worker_prefetch_multiplier=1)
job = app.task(gate.job, name="job")

if __name__ == "__main__":
    for delay in gate.delays():
        job.apply_async(countdown=delay or None, priority=int(os.environ.get("PRIORITY", "0")))
