"""A worker and a producer for a Kafka topic. The consumer group has the topic's name."""

import jobs
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient, NewTopic

CLUSTER = {"bootstrap.servers": jobs.BROKER}
PARTITIONS = 6


def create_topic() -> None:
    admin = AdminClient(CLUSTER)
    try:
        admin.create_topics([NewTopic(jobs.QUEUE, PARTITIONS, replication_factor=1)])[jobs.QUEUE].result()
    except KafkaException as failure:
        if failure.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
            raise


def work() -> None:
    create_topic()
    # `offset_reset` in tidegate.yaml must say the same as `auto.offset.reset` here.
    settings = {"group.id": jobs.QUEUE, "auto.offset.reset": "earliest", "enable.auto.commit": False}
    consumer = Consumer(CLUSTER | settings)
    consumer.subscribe([jobs.QUEUE])
    while not jobs.stopping.is_set():
        if (record := consumer.poll(1)) is None:
            continue
        if record.error():
            print("cannot read:", record.error(), flush=True)
            continue
        jobs.do(record.value().decode())
        consumer.commit(record)
    # This waits for the commits, and hands the partitions to the other workers at once.
    consumer.close()


def produce(batch: list[str]) -> None:
    create_topic()
    producer = Producer(CLUSTER)
    for job in batch:
        producer.produce(jobs.QUEUE, key=job, value=job)
    if unsent := producer.flush(30):
        raise SystemExit(f"{unsent} jobs were not sent")


if __name__ == "__main__":
    jobs.main(work, produce)
