"""A worker and a producer for a RabbitMQ queue."""

import jobs
import pika
from pika.adapters.blocking_connection import BlockingChannel


def connect() -> BlockingChannel:
    channel = pika.BlockingConnection(pika.URLParameters(jobs.BROKER)).channel()
    channel.queue_declare(jobs.QUEUE, durable=True)
    return channel


def work() -> None:
    channel = connect()
    # With no limit the first worker would take the whole backlog and leave nothing for new ones.
    channel.basic_qos(prefetch_count=1)
    for delivery, _, body in channel.consume(jobs.QUEUE, inactivity_timeout=1):
        if delivery:
            jobs.do(body.decode())
            channel.basic_ack(delivery.delivery_tag)
        if jobs.stopping.is_set():
            break
    channel.connection.close()


def produce(batch: list[str]) -> None:
    channel = connect()
    channel.confirm_delivery()
    for job in batch:
        channel.basic_publish("", jobs.QUEUE, job.encode())
    channel.connection.close()


if __name__ == "__main__":
    jobs.main(work, produce)
