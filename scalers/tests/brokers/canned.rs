//! An HTTP server for replies that no real server can be made to give.

use std::sync::{Arc, Mutex};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};

pub struct Canned {
    pub url: String,
    /// The head of each request so far.
    requests: Arc<Mutex<Vec<String>>>,
}

impl Canned {
    pub async fn always(status: &'static str, body: &str) -> Self {
        let body = body.to_owned();
        Self::new(move |_| (status, body.clone())).await
    }

    /// `reply` gives the status and the body for a request's head.
    pub async fn new(reply: impl Fn(&str) -> (&'static str, String) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let canned = Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = canned.requests.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (mut stream, mut head) = (BufReader::new(stream), String::new());
                while stream.read_line(&mut head).await.is_ok_and(|length| length > 2) {}
                let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                stream.read_exact(&mut vec![0; length.unwrap_or(0)]).await.ok();
                let (status, body) = reply(&head);
                requests.lock().unwrap().push(head);
                let reply = format!("HTTP/1.1 {status}\r\nlocation: /elsewhere\r\nconnection: close\r\n\r\n{body}");
                // The client hangs up on an oversized reply.
                stream.write_all(reply.as_bytes()).await.ok();
            }
        });
        canned
    }

    /// How many requests held these words.
    pub fn count(&self, words: &str) -> usize {
        self.requests.lock().unwrap().iter().filter(|head| head.contains(words)).count()
    }
}
