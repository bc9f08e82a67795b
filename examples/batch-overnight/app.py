"""A job that takes one message from a Redis list and exits, and a producer."""

import jobs
import redis

client = redis.Redis.from_url(jobs.BROKER, decode_responses=True)


def work() -> None:
    if job := client.lpop(jobs.QUEUE):
        jobs.do(job)


def produce(batch: list[str]) -> None:
    client.rpush(jobs.QUEUE, *batch)


if __name__ == "__main__":
    jobs.main(work, produce)
