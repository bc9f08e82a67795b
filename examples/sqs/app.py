"""A worker and a producer for an SQS queue."""

import boto3
import jobs

LARGEST_BATCH = 10

sqs = boto3.client("sqs", endpoint_url=jobs.BROKER)
queue_url = sqs.create_queue(QueueName=jobs.QUEUE)["QueueUrl"]


def work() -> None:
    while not jobs.stopping.is_set():
        for message in sqs.receive_message(QueueUrl=queue_url, WaitTimeSeconds=2).get("Messages", []):
            jobs.do(message["Body"])
            sqs.delete_message(QueueUrl=queue_url, ReceiptHandle=message["ReceiptHandle"])


def produce(batch: list[str]) -> None:
    for start in range(0, len(batch), LARGEST_BATCH):
        entries = [{"Id": job, "MessageBody": job} for job in batch[start : start + LARGEST_BATCH]]
        if failed := sqs.send_message_batch(QueueUrl=queue_url, Entries=entries).get("Failed"):
            raise SystemExit(f"{len(failed)} jobs were not sent")


if __name__ == "__main__":
    jobs.main(work, produce)
