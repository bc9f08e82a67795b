from datetime import timedelta

import gate
from rq import Queue

queue = Queue("jobs", connection=gate.client)
for delay in gate.delays():
    if delay:
        queue.enqueue_in(timedelta(seconds=delay), gate.job)
    else:
        queue.enqueue(gate.job)
