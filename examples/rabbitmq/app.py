"""A worker and a producer for a RabbitMQ queue."""

import queue

import jobs
import pika


def work() -> None:
    deliveries: queue.Queue[tuple[int, bytes]] = queue.Queue()
    with pika.Connection(pika.URLParameters(jobs.BROKER)) as connection:
        channel = connection.channel()
        channel.queue_declare(jobs.QUEUE, durable=True)
        # With no limit the first worker would take the whole backlog and leave nothing for new ones.
        channel.basic_qos(prefetch_count=1)
        channel.basic_consume(jobs.QUEUE, lambda _, delivery, __, body: deliveries.put((delivery.delivery_tag, body)))
        while channel.is_open and not jobs.stopping.is_set():
            try:
                tag, body = deliveries.get(timeout=1)
            except queue.Empty:
                continue
            jobs.do(body.decode())
            channel.basic_ack(tag)
        # Once the channel has closed, the broker has handled all that was sent on it.
        channel.close()


def produce(batch: list[str]) -> None:
    with pika.Connection(pika.URLParameters(jobs.BROKER)) as connection:
        channel = connection.channel()
        channel.queue_declare(jobs.QUEUE, durable=True)
        for job in batch:
            channel.basic_publish("", jobs.QUEUE, job.encode())
        channel.close()


if __name__ == "__main__":
    jobs.main(work, produce)
