//! Connections: TLS, the limits that keep slow clients from holding the server, and shutdown.

use std::net::SocketAddr;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::extract::ConnectInfo;
use hyper::server::conn::http1;
use hyper::service::{Service as _, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
pub use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;

use crate::certificate::Certificate;

const MAX_CONNECTIONS: u32 = 4096;
/// For a TLS handshake, for a request's head, for idling, and for finishing once told to close.
const IO_TIMEOUT: Duration = Duration::from_secs(10);
/// After this a connection is asked to close, which also ends one whose client has stopped reading.
const MAX_CONNECTION_AGE: Duration = Duration::from_secs(60);

/// What one connection may take.
#[derive(Clone, Copy)]
pub struct Limits {
    /// For a request's head.
    pub head_bytes: usize,
    /// For the last answer of an old connection.
    pub answer_time: Duration,
}

impl Limits {
    /// For public files.
    pub const DOCUMENTS: Self = Self { head_bytes: 16 << 10, answer_time: IO_TIMEOUT };
    /// For the longest token, and all of a client's cookies.
    pub const CREDENTIALS: Self = Self { head_bytes: 96 << 10, answer_time: IO_TIMEOUT };
}

/// Reads a chain of certificates and its key, now and whenever they are renewed.
pub fn tls(chain: &Path, key: &Path) -> Result<TlsAcceptor> {
    let config = ServerConfig::builder_with_provider(pinproof_io::tls::provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(Certificate::watched(chain, key)?);
    Ok(Arc::new(config).into())
}

/// Ends on Ctrl-C or SIGTERM. The handlers are in place when this returns.
#[cfg(unix)]
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Ends on Ctrl-C.
#[cfg(not(unix))]
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

/// Answers until `stop` ends, then lets the requests under way finish.
pub async fn serve(
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    router: Router,
    limits: Limits,
    stop: impl Future<Output = ()>,
) {
    let (permits, (closing, _)) =
        (Arc::new(Semaphore::new(MAX_CONNECTIONS as usize)), watch::channel(false));
    let accept = async {
        while let Ok(permit) = permits.clone().acquire_owned().await {
            match socket.accept().await {
                Ok((stream, client)) => {
                    let connection = Connection {
                        router: router.clone(),
                        limits,
                        client,
                        closing: closing.subscribe(),
                    };
                    let tls = tls.clone();
                    tokio::spawn(async move {
                        connection.open(stream, tls).await;
                        drop(permit);
                    });
                }
                // Such as having no file descriptor left, which passes as connections close.
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(200)).await;
                }
            }
        }
    };
    tokio::select! {
        () = accept => {}
        () = stop => {}
    }
    drop(socket);
    tracing::info!("stopping");
    closing.send_replace(true);
    let _ = timeout(IO_TIMEOUT, permits.acquire_many(MAX_CONNECTIONS)).await;
}

struct Connection {
    router: Router,
    limits: Limits,
    client: SocketAddr,
    closing: watch::Receiver<bool>,
}

impl Connection {
    async fn open(self, stream: TcpStream, tls: Option<TlsAcceptor>) {
        let _ = stream.set_nodelay(true);
        match tls {
            None => self.serve_http(stream).await,
            Some(tls) => {
                if let Ok(Ok(stream)) = timeout(IO_TIMEOUT, tls.accept(stream)).await {
                    self.serve_http(stream).await;
                }
            }
        }
    }

    /// An error here is the client's, and ends only its connection.
    async fn serve_http(mut self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let router = TowerToHyperService::new(self.router);
        let service = service_fn(|mut request| {
            hyper::Request::extensions_mut(&mut request).insert(ConnectInfo(self.client));
            router.call(request)
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(IO_TIMEOUT)
            .max_buf_size(self.limits.head_bytes);
        let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            _ = &mut connection => return,
            _ = timeout(MAX_CONNECTION_AGE, self.closing.changed()) => {}
        }
        connection.as_mut().graceful_shutdown();
        let _ = timeout(self.limits.answer_time, connection).await;
    }
}
