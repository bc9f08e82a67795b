use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};
use url::Url;

use crate::docker::docker;

/// A proxy on loopback or on a Unix socket, to take a server away from one client while others keep it.
///
/// It runs on the test's runtime, so the test must not block that.
pub struct Proxy {
    door: Door,
    link: watch::Sender<Link>,
    task: JoinHandle<()>,
}

enum Door {
    Port(u16),
    /// The socket is as good as root, so it lies in a folder that only this user can enter.
    Socket(TempDir),
}

const SOCKET: &str = "engine.sock";

#[derive(Clone, Default)]
struct Link {
    cut: bool,
    frozen: bool,
    /// Lets a connection notice a cut that has already been restored.
    cuts: u32,
    disk_full: bool,
    refusals: Arc<AtomicUsize>,
    sent: Arc<AtomicUsize>,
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
        url.set_port(Some(proxy.port())).expect("a URL with a host");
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
        let (upstream, advert) = (upstream.to_owned(), kafka.then(|| Advert::new(upstream, port)));
        let (link, watcher) = watch::channel(Link::default());
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                let (upstream, advert, link) = (upstream.clone(), advert.clone(), watcher.clone());
                connections.spawn(async move {
                    let server = TcpStream::connect(upstream).await?;
                    client.set_nodelay(true)?;
                    server.set_nodelay(true)?;
                    serve(client, server, advert, link).await
                });
                while connections.try_join_next().is_some() {}
            }
        });
        Self { door: Door::Port(port), link, task }
    }

    /// A proxy for the Docker engine's Unix socket. Its [`Self::address`] is a value for `DOCKER_HOST`.
    pub async fn engine() -> Self {
        let host = docker(&["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]).await;
        let upstream = host.strip_prefix("unix://").expect("an engine on a Unix socket").to_owned();
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new().permissions(private).tempdir().expect("a temporary folder");
        let listener = UnixListener::bind(folder.path().join(SOCKET)).expect("a Unix socket");
        let (link, watcher) = watch::channel(Link::default());
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                let (upstream, link) = (upstream.clone(), watcher.clone());
                connections.spawn(async move { serve(client, UnixStream::connect(upstream).await?, None, link).await });
                while connections.try_join_next().is_some() {}
            }
        });
        Self { door: Door::Socket(folder), link, task }
    }

    pub fn port(&self) -> u16 {
        let Door::Port(port) = self.door else { panic!("a Unix socket has no port") };
        port
    }

    /// `127.0.0.1:PORT`, or `unix://PATH`.
    pub fn address(&self) -> String {
        match &self.door {
            Door::Port(port) => format!("127.0.0.1:{port}"),
            Door::Socket(folder) => format!("unix://{}", folder.path().join(SOCKET).display()),
        }
    }

    /// Closes every connection, and each new one at once: a server that is down.
    pub fn cut(&self) {
        self.link.send_modify(|link| (link.cut, link.frozen, link.cuts) = (true, false, link.cuts + 1));
    }

    /// Keeps connections open and passes nothing on: a server that hangs.
    pub fn freeze(&self) {
        self.link.send_modify(|link| (link.cut, link.frozen) = (false, true));
    }

    /// Answers each request to create a container as an engine with a full disk does.
    pub fn fill_disk(&self) {
        self.link.send_modify(|link| link.disk_full = true);
    }

    /// How many requests [`Self::fill_disk`] has refused.
    pub fn refusals(&self) -> usize {
        self.link.borrow().refusals.load(Ordering::Relaxed)
    }

    /// How much its clients have sent.
    pub fn bytes_sent(&self) -> usize {
        self.link.borrow().sent.load(Ordering::Relaxed)
    }

    /// Passes traffic again, including what a freeze held back.
    pub fn restore(&self) {
        self.link.send_modify(|link| (link.cut, link.frozen, link.disk_full) = (false, false, false));
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn serve<S: AsyncRead + AsyncWrite>(
    client: S,
    server: S,
    advert: Option<Advert>,
    link: watch::Receiver<Link>,
) -> io::Result<()> {
    let (cuts, mut watcher) = (link.borrow().cuts, link.clone());
    let ((from_client, mut to_client), (from_server, to_server)) = (tokio::io::split(client), tokio::io::split(server));
    let relay = async {
        let sent = link.borrow().sent.clone();
        let requests = pump(from_client, to_server, None, link.clone(), sent);
        tokio::try_join!(requests, pump(from_server, &mut to_client, advert, link, Arc::default()))
    };
    let ended = tokio::select! {
        biased;
        _ = watcher.wait_for(|link| link.cut || link.cuts != cuts) => Ok(()),
        ended = relay => ended.map(drop),
    };
    if ended.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::StorageFull) {
        let head = "HTTP/1.1 500 Internal Server Error\r\nContent-Type: application/json\r\nConnection: close";
        let body = r#"{"message": "mkdir /var/lib/docker/overlay2/1f-init: no space left on device"}"#;
        to_client.write_all(format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes()).await?;
    }
    ended
}

async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    advert: Option<Advert>,
    mut link: watch::Receiver<Link>,
    passed: Arc<AtomicUsize>,
) -> io::Result<()> {
    let mut bytes = Vec::with_capacity(16 * 1024);
    loop {
        bytes.clear();
        match &advert {
            Some(advert) => advert.read_reply(&mut from, &mut bytes).await?,
            None => _ = from.read_buf(&mut bytes).await?,
        }
        link.wait_for(|link| !link.frozen).await.map_err(io::Error::other)?;
        if link.borrow().disk_full && String::from_utf8_lossy(&bytes).contains("/containers/create") {
            link.borrow().refusals.fetch_add(1, Ordering::Relaxed);
            return Err(io::ErrorKind::StorageFull.into());
        }
        if bytes.is_empty() {
            return to.shutdown().await;
        }
        passed.fetch_add(bytes.len(), Ordering::Relaxed);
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

    async fn read_reply(&self, from: &mut (impl AsyncRead + Unpin), reply: &mut Vec<u8>) -> io::Result<()> {
        let length = from.read_u32().await?;
        reply.extend(length.to_be_bytes());
        from.take(length.into()).read_to_end(reply).await?;
        while let Some(at) = reply.windows(self.broker.len()).position(|window| window == self.broker) {
            reply[at..at + self.proxy.len()].copy_from_slice(&self.proxy);
        }
        Ok(())
    }
}
