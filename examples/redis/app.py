"""A worker and a producer for a Redis list."""

import jobs
import redis

client = redis.Redis.from_url(jobs.BROKER, decode_responses=True)


def work() -> None:
    while not jobs.stopping.is_set():
        if taken := client.blpop([jobs.QUEUE], timeout=1):
            _, job = taken
            jobs.do(job)
            client.rpush(f"finished:{jobs.QUEUE}", job)


def produce(batch: list[str]) -> None:
    client.rpush(jobs.QUEUE, *batch)


if __name__ == "__main__":
    jobs.main(work, produce)
