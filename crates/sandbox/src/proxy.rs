//! The one way out of a sandbox. It looks each name up itself, and dials only the addresses that it checked.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::io::{
    AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, copy,
    copy_bidirectional, split,
};
use tokio::net::{TcpListener, TcpStream, lookup_host};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use url::{Position, Url};

use crate::{Host, Observer, Plan};

const MAX_CONNECTIONS: usize = 256;
const MAX_HEAD_BYTES: u64 = 64 << 10;
const SETUP_TIMEOUT: Duration = Duration::from_secs(30);
/// A refused connection keeps its place for this long, which bounds how fast refusals fill a trail.
const REFUSAL_PAUSE: Duration = Duration::from_secs(1);

/// A connection that the program asked for.
#[derive(Clone, Debug)]
pub struct Connection {
    /// Where to.
    pub host: Host,
    /// Why it is refused, if it is.
    pub denial: Option<Denial>,
}

/// Why a connection is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denial {
    /// No allowed host covers it.
    NotAllowed,
    /// Its name is allowed, and resolves to an address that is not public.
    Private,
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotAllowed => "it is not an allowed host",
            Self::Private => "it resolves to an address that is not public",
        })
    }
}

#[derive(PartialEq, Eq)]
enum Traffic {
    Tunnel,
    OneRequest,
}

pub(crate) struct Proxy {
    hosts: Vec<Host>,
    addresses: Vec<(String, Ipv4Addr)>,
    port: u16,
    observer: Observer,
    /// The proxy that the user's own environment names.
    parent: Matcher,
    places: Arc<Semaphore>,
}

impl Proxy {
    pub fn new(plan: &Plan, observer: Observer) -> Arc<Self> {
        Arc::new(Self {
            hosts: plan.hosts.clone(),
            addresses: plan.setup.addresses.clone(),
            port: plan.setup.proxy_port,
            observer,
            parent: Matcher::from_env(),
            places: Semaphore::new(MAX_CONNECTIONS).into(),
        })
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        while let Ok(place) = self.places.clone().acquire_owned().await {
            let Ok((inner, _)) = listener.accept().await else {
                sleep(REFUSAL_PAUSE).await;
                continue;
            };
            let proxy = self.clone();
            tokio::spawn(async move {
                if proxy
                    .relay(inner)
                    .await
                    .is_err_and(|why| why.kind() == io::ErrorKind::PermissionDenied)
                {
                    sleep(REFUSAL_PAUSE).await;
                }
                drop(place);
            });
        }
    }

    async fn relay(&self, inner: TcpStream) -> io::Result<()> {
        inner.set_nodelay(true)?;
        let (dialled, mut inner) = (inner.local_addr()?, BufReader::new(inner));
        let setup = async {
            match dialled.port() == self.port {
                true => self.answer_request(&mut inner).await,
                false => Ok((
                    self.connect(&self.host_at(dialled)?, dialled.port()).await?,
                    Traffic::Tunnel,
                )),
            }
        };
        let (mut outer, traffic) = timeout(SETUP_TIMEOUT, setup).await??;
        outer.get_ref().set_nodelay(true)?;
        if traffic == Traffic::Tunnel {
            return copy_bidirectional(&mut inner, &mut outer).await.map(drop);
        }
        let ((mut body, mut to_inner), (answer, mut to_outer)) = (split(inner), split(outer));
        let send_body = async {
            let _ = copy(&mut body, &mut to_outer).await;
            to_outer.shutdown().await
        };
        let mut answer = std::pin::pin!(pass_last_answer(BufReader::new(answer), &mut to_inner));
        tokio::select! {
            outcome = &mut answer => outcome,
            _ = send_body => answer.await,
        }
    }

    /// The host that an address inside the sandbox stands for. Two names can share the loopback address.
    fn host_at(&self, dialled: SocketAddr) -> io::Result<Host> {
        let names = self.addresses.iter().filter(|(_, address)| *address == dialled.ip());
        let mut hosts = names.filter_map(|(name, _)| Host::at(name, dialled.port()));
        let allowed = hosts.clone().find(|host| self.hosts.iter().any(|rule| rule.allows(host)));
        let unnamed = || Host::at(&dialled.ip().to_string(), dialled.port());
        allowed.or_else(|| hosts.next()).or_else(unnamed).ok_or_else(malformed)
    }

    /// Serves `CONNECT`, or a plain request with an absolute URL.
    async fn answer_request(
        &self,
        inner: &mut BufReader<TcpStream>,
    ) -> io::Result<(BufReader<TcpStream>, Traffic)> {
        let (head, mut headers) = (read_head(inner).await?, [httparse::EMPTY_HEADER; 128]);
        let mut request = httparse::Request::new(&mut headers);
        request.parse(&head).map_err(|_| malformed())?;
        let (method, target) = request.method.zip(request.path).ok_or_else(malformed)?;
        let is_tunnel = method == "CONNECT";
        let url = Url::parse(&if is_tunnel { format!("https://{target}") } else { target.into() });
        let url =
            url.ok().filter(|url| is_tunnel || url.scheme() == "http").ok_or_else(malformed)?;
        let (name, port) = url.host_str().zip(url.port_or_known_default()).ok_or_else(malformed)?;
        let mut outer = match self.connect(&Host::at(name, port).ok_or_else(malformed)?, port).await
        {
            Ok(outer) => outer,
            Err(why) => {
                let is_refused = why.kind() == io::ErrorKind::PermissionDenied;
                let status = if is_refused { "403 Forbidden" } else { "502 Bad Gateway" };
                let answer =
                    format!("HTTP/1.1 {status}\r\nConnection: close\r\n\r\nagentgate: {why}\n");
                return inner.write_all(answer.as_bytes()).await.and(Err(why));
            }
        };
        match is_tunnel {
            true => inner.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?,
            false => outer.write_all(&origin_form(method, &url, request.headers)).await?,
        }
        Ok((outer, if is_tunnel { Traffic::Tunnel } else { Traffic::OneRequest }))
    }

    async fn connect(&self, host: &Host, port: u16) -> io::Result<BufReader<TcpStream>> {
        let rules = Vec::from_iter(self.hosts.iter().filter(|rule| rule.allows(host)));
        // A name that is not allowed is never looked up, since the look-up would carry it out.
        if rules.is_empty() {
            return Err(self.refuse(host, Denial::NotAllowed));
        }
        let found = lookup_host(host.to_string()).await.map(Vec::from_iter);
        let addresses = found.as_deref().unwrap_or_default();
        if !rules
            .iter()
            .any(|rule| addresses.iter().all(|address| rule.may_resolve_to(address.ip())))
        {
            return Err(self.refuse(host, Denial::Private));
        }
        if !(self.observer)(&Connection { host: host.clone(), denial: None }) {
            return Err(io::Error::other("the connection cannot be recorded"));
        }
        let scheme = if port == 80 { "http" } else { "https" };
        let uri = format!("{scheme}://{host}").parse().map_err(|_| malformed())?;
        match self.parent.intercept(&uri).filter(|_| !pinproof_io::is_loopback(&host.name())) {
            Some(parent) => tunnel(&parent, host).await,
            None => TcpStream::connect(&found?[..]).await.map(BufReader::new),
        }
    }

    fn refuse(&self, host: &Host, denial: Denial) -> io::Error {
        (self.observer)(&Connection { host: host.clone(), denial: Some(denial) });
        io::Error::new(
            io::ErrorKind::PermissionDenied,
            format!("{host} is refused, since {denial}"),
        )
    }
}

async fn tunnel(parent: &Intercept, host: &Host) -> io::Result<BufReader<TcpStream>> {
    let uri = parent.uri();
    let name = uri.host().filter(|_| uri.scheme_str() == Some("http"));
    let name = name.ok_or_else(|| io::Error::other("only an http:// proxy can be gone through"))?;
    let mut outer = BufReader::new(
        TcpStream::connect(format!("{name}:{}", uri.port_u16().unwrap_or(80))).await?,
    );
    let credentials = parent.basic_auth().and_then(|value| value.to_str().ok());
    let credentials =
        credentials.map(|value| format!("Proxy-Authorization: {value}\r\n")).unwrap_or_default();
    outer
        .write_all(
            format!("CONNECT {host} HTTP/1.1\r\nHost: {host}\r\n{credentials}\r\n").as_bytes(),
        )
        .await?;
    match status_of(&read_head(&mut outer).await?) {
        [b'2', ..] => Ok(outer),
        _ => Err(io::Error::other("the network's own proxy refused the connection")),
    }
}

/// Passes an answer on with `Connection: close`. A host need not say so itself, and the program would then send
/// its next request into a connection that is closing.
async fn pass_last_answer(
    mut answer: impl AsyncBufRead + Unpin,
    inner: &mut (impl AsyncWrite + Unpin),
) -> io::Result<()> {
    let mut head = read_head(&mut answer).await?;
    while status_of(&head).starts_with(b"1") {
        inner.write_all(&head).await?;
        head = read_head(&mut answer).await?;
    }
    let lines = head.split_inclusive(|&byte| byte == b'\n');
    let kept = lines
        .filter(|line| *line != b"\r\n" && !line.to_ascii_lowercase().starts_with(b"connection:"));
    inner
        .write_all(&Vec::from_iter(kept.flatten().chain(b"Connection: close\r\n\r\n").copied()))
        .await?;
    copy(&mut answer, inner).await.map(drop)
}

fn status_of(head: &[u8]) -> &[u8] {
    head.split(|&byte| byte == b' ').nth(1).unwrap_or_default()
}

async fn read_head(stream: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Vec<u8>> {
    let (mut head, mut limited) = (Vec::new(), stream.take(MAX_HEAD_BYTES));
    while !head.ends_with(b"\r\n\r\n") {
        if limited.read_until(b'\n', &mut head).await? == 0 {
            return Err(malformed());
        }
    }
    Ok(head)
}

/// The request as its host gets it. The connection ends with it, since the next may be for another host.
fn origin_form(method: &str, url: &Url, headers: &[httparse::Header<'_>]) -> Vec<u8> {
    let (authority, path) = (
        &url[Position::BeforeHost..Position::AfterPort],
        &url[Position::BeforePath..Position::AfterQuery],
    );
    let mut head =
        format!("{method} {path} HTTP/1.1\r\nHost: {authority}\r\nConnection: close\r\n")
            .into_bytes();
    for header in headers {
        let name = header.name.to_ascii_lowercase();
        if !name.starts_with("proxy-") && !["host", "connection", "keep-alive"].contains(&&*name) {
            head.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
    }
    head.extend(b"\r\n");
    head
}

fn malformed() -> io::Error {
    io::ErrorKind::InvalidData.into()
}
