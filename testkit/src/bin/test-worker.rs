#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    testkit::worker::main().await
}
