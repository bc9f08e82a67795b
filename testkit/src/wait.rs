use std::fmt::Debug;
use std::time::{Duration, Instant};

use tokio::time::sleep;

/// How long a test waits for anything. Generous, because no test asserts on speed.
pub const PATIENCE: Duration = Duration::from_secs(90);

const PAUSE: Duration = Duration::from_millis(200);

/// Waits until `probe` gives a value, and returns it. `what` completes "waiting for ...".
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        sleep(PAUSE).await;
    }
}

/// Waits until `probe` gives `expected`. A failure shows the last value.
pub async fn eventually_eq<T, E>(what: &str, expected: E, mut probe: impl AsyncFnMut() -> T)
where
    T: PartialEq<E> + Debug,
    E: Debug,
{
    let start = Instant::now();
    loop {
        let found = probe().await;
        if found == expected {
            return;
        }
        assert!(start.elapsed() < PATIENCE, "{what}: still {found:?}, expected {expected:?}");
        sleep(PAUSE).await;
    }
}

/// Asserts that `probe` gives `expected` for the whole of `period`.
pub async fn throughout<T, E>(period: Duration, what: &str, expected: E, mut probe: impl AsyncFnMut() -> T)
where
    T: PartialEq<E> + Debug,
    E: Debug,
{
    let start = Instant::now();
    loop {
        let last = start.elapsed() >= period;
        assert_eq!(probe().await, expected, "{what}, after {:?}", start.elapsed());
        if last {
            return;
        }
        sleep(PAUSE).await;
    }
}
