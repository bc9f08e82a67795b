"""What the Python applications share."""

import os
import sys

import redis

BROKER = os.environ["BROKER"]
client = redis.Redis.from_url(BROKER, socket_timeout=None)


def job() -> None:
    client.blpop(["gate"], timeout=120)
    client.rpush("done", 1)


def delays() -> list[int]:
    return [int(delay) for delay in sys.argv[2:]]
