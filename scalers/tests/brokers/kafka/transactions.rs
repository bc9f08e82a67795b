//! Offsets that no worker will be given are not backlog.

use rdkafka::{
    ClientConfig,
    consumer::{BaseConsumer, Consumer},
    producer::{BaseProducer, BaseRecord, Producer},
};
use serde_json::json;
use testkit::{PATIENCE, Queue, servers};

use super::{client_config, commit, first_partition, reader};
use crate::support::{Reader, fill, with};

struct Transactions<'a>(BaseProducer, &'a Queue);

impl<'a> Transactions<'a> {
    fn new(queue: &'a Queue) -> Self {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", servers::kafka_brokers()).set("transactional.id", queue.name());
        let producer: BaseProducer = config.create().unwrap();
        producer.init_transactions(PATIENCE).unwrap();
        Self(producer, queue)
    }

    fn open(&self, records: u32) -> &BaseProducer {
        self.0.begin_transaction().unwrap();
        for _ in 0..records {
            self.0.send(BaseRecord::<(), _>::to(self.1.name()).partition(0).payload("job")).unwrap();
        }
        self.0.flush(PATIENCE).unwrap();
        &self.0
    }
}

/// What a first reading shows, as in `check`.
async fn waiting(queue: &Queue) -> u64 {
    reader(queue, Some("earliest")).read().await.waiting
}

#[tokio::test(flavor = "multi_thread")]
async fn markers_and_aborted_records_do_not_wait_but_one_plain_record_does() {
    let queue = Queue::kafka(2).await;
    let transactions = Transactions::new(&queue);
    let mut running = reader(&queue, Some("earliest"));
    transactions.open(10).commit_transaction(PATIENCE).unwrap();
    assert!(running.read().await.waiting >= 10);
    commit(&queue, 10);
    assert_eq!(waiting(&queue).await, 0);
    running.settles(|reading| (reading.waiting, reading.arrived), (0, Some(11))).await;

    transactions.open(5).abort_transaction(PATIENCE).unwrap();
    running.settles(|reading| (reading.waiting, reading.arrived), (0, Some(17))).await;
    assert_eq!(waiting(&queue).await, 0);

    fill(&queue, 1).await;
    assert_eq!((running.read().await.waiting, waiting(&queue).await), (1, 1));

    let outsider: BaseConsumer = client_config(&queue).create().unwrap();
    let commits = outsider.committed_offsets(first_partition(&queue, 0), PATIENCE).unwrap();
    assert_eq!(commits.elements()[0].offset(), rdkafka::Offset::Offset(10), "looking moved the commit");
    assert_eq!(running.read().await.consumers, Some(0));

    commit(&queue, 0);
    assert_eq!(running.read().await.waiting, 18, "a rewind brings everything back");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_open_transaction_waits_until_it_is_aborted_unless_the_workers_read_aborted_records() {
    let queue = Queue::kafka(1).await;
    let transactions = Transactions::new(&queue);
    let producer = transactions.open(4);
    let mut running = reader(&queue, Some("earliest"));
    assert_eq!(running.read().await.waiting, 4);
    producer.abort_transaction(PATIENCE).unwrap();
    running.settles(|reading| reading.waiting, 0).await;

    let source = with(queue.source(), json!({"properties": {"isolation.level": "read_uncommitted"}}));
    assert!(Reader::new(source).read().await.waiting >= 4);
}
