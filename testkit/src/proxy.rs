use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};
use url::Url;

/// A TCP proxy on loopback, to take a server away from one client while others keep it.
///
/// It runs on the test's runtime, so the test must not block that.
pub struct Proxy {
    port: u16,
    link: watch::Sender<Link>,
    task: JoinHandle<()>,
}

#[derive(Clone, Copy, Default)]
struct Link {
    cut: bool,
    frozen: bool,
    /// Lets a connection notice a cut that has already been restored.
    cuts: u32,
}

impl Proxy {
    /// A proxy for `host:port`.
    pub async fn new(upstream: &str) -> Self {
        Self::start(upstream, false).await
    }

    /// A proxy for a URL's host and port, and the same URL through it.
    pub async fn for_url(url: &str) -> (Self, String) {
        let mut url = Url::parse(url).expect("a URL");
        let proxy = Self::new(&format!("{}:{}", url.host_str().expect("a host"), url.port().expect("a port"))).await;
        url.set_host(Some("127.0.0.1")).expect("a URL with a host");
        url.set_port(Some(proxy.port)).expect("a URL with a host");
        (proxy, url.as_str().trim_end_matches('/').to_owned())
    }

    /// A proxy for a lone Kafka broker on loopback. Clients move to the address that a broker
    /// advertises, so this one puts its own port in the replies.
    pub async fn kafka(upstream: &str) -> Self {
        Self::start(upstream, true).await
    }

    async fn start(upstream: &str, kafka: bool) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a loopback port");
        let port = listener.local_addr().expect("a bound socket").port();
        let (link, watcher) = watch::channel(Link::default());
        let (upstream, advert) = (upstream.to_owned(), kafka.then(|| Advert::new(upstream, port)));
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(serve(client, upstream.clone(), advert.clone(), watcher.clone()));
                while connections.try_join_next().is_some() {}
            }
        });
        Self { port, link, task }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// `127.0.0.1:PORT`.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// Closes every connection, and each new one at once: a server that is down.
    pub fn cut(&self) {
        self.link.send_modify(|link| *link = Link { cut: true, frozen: false, cuts: link.cuts + 1 });
    }

    /// Keeps connections open and passes nothing on: a server that hangs.
    pub fn freeze(&self) {
        self.link.send_modify(|link| (link.cut, link.frozen) = (false, true));
    }

    /// Passes traffic again, including what a freeze held back.
    pub fn restore(&self) {
        self.link.send_modify(|link| (link.cut, link.frozen) = (false, false));
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn serve(
    client: TcpStream,
    upstream: String,
    advert: Option<Advert>,
    link: watch::Receiver<Link>,
) -> io::Result<()> {
    let (cuts, mut watcher) = (link.borrow().cuts, link.clone());
    let relay = async {
        let server = TcpStream::connect(upstream).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let ((from_client, to_client), (from_server, to_server)) = (client.into_split(), server.into_split());
        tokio::try_join!(pump(from_client, to_server, None, link.clone()), pump(from_server, to_client, advert, link))
    };
    tokio::select! {
        biased;
        _ = watcher.wait_for(|link| link.cut || link.cuts != cuts) => Ok(()),
        ended = relay => ended.map(drop),
    }
}

async fn pump(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    advert: Option<Advert>,
    mut link: watch::Receiver<Link>,
) -> io::Result<()> {
    let mut bytes = Vec::with_capacity(16 * 1024);
    loop {
        bytes.clear();
        match &advert {
            Some(advert) => advert.read_reply(&mut from, &mut bytes).await?,
            None => _ = from.read_buf(&mut bytes).await?,
        }
        link.wait_for(|link| !link.frozen).await.map_err(io::Error::other)?;
        if bytes.is_empty() {
            return to.shutdown().await;
        }
        to.write_all(&bytes).await?;
    }
}

/// A broker's address as Kafka replies carry it: the host, then a 32-bit port.
#[derive(Clone)]
struct Advert {
    broker: Vec<u8>,
    proxy: Vec<u8>,
}

impl Advert {
    fn new(upstream: &str, proxy_port: u16) -> Self {
        let (host, port) = upstream.rsplit_once(':').expect("host:port");
        let encode = |port: u16| [host.as_bytes(), &u32::from(port).to_be_bytes()].concat();
        Self { broker: encode(port.parse().expect("a port")), proxy: encode(proxy_port) }
    }

    async fn read_reply(&self, from: &mut OwnedReadHalf, reply: &mut Vec<u8>) -> io::Result<()> {
        let length = from.read_u32().await?;
        reply.extend(length.to_be_bytes());
        from.take(length.into()).read_to_end(reply).await?;
        while let Some(at) = reply.windows(self.broker.len()).position(|window| window == self.broker) {
            reply[at..at + self.proxy.len()].copy_from_slice(&self.proxy);
        }
        Ok(())
    }
}
