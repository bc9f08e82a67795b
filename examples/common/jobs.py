"""What the examples share: the job itself, the stop signal and the command line."""

import argparse
import os
import signal
import threading
import time
import uuid
from collections.abc import Callable

BROKER = os.environ["BROKER"]
QUEUE = os.environ.get("QUEUE", "jobs")
JOB_SECONDS = float(os.environ.get("JOB_SECONDS", "0.2"))

# All that Tidegate asks of a worker: once SIGTERM has set this, finish the job in hand and exit.
stopping = threading.Event()


def do(job: str) -> None:
    """Stands for the real work."""
    print("started", job, flush=True)
    time.sleep(JOB_SECONDS)
    print("finished", job, flush=True)


def main(work: Callable[[], None], produce: Callable[[list[str]], None]) -> None:
    """Runs the worker or the producer, as the command line says."""
    parser = argparse.ArgumentParser()
    parser.add_argument("role", choices=["work", "produce"])
    parser.add_argument("count", type=int, nargs="?", default=200, help="jobs to produce")
    arguments = parser.parse_args()
    if arguments.role == "work":
        signal.signal(signal.SIGTERM, lambda *_: stopping.set())
        work()
    else:
        produce([uuid.uuid4().hex for _ in range(arguments.count)])
        print("produced", arguments.count, "jobs")
