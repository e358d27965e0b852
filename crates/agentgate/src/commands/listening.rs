//! The flags of a socket, and of the guard behind it.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::Router;
use pinproof_cli::guard::GuardArgs;
use pinproof_cli::listener::{self, Limits};
use pinproof_cli::output::note;
use pinproof_cli::policy::PolicyArgs;
use pinproof_cli::sources::SourceArgs;
use pinproof_discovery::Sources;
use pinproof_gate::Config;
use pinproof_tower::{AgentGuard, Rules};
use tokio::net::TcpListener;

/// A call can wait long for a person.
const LIMITS: Limits = Limits { answer_time: Duration::from_secs(3600), ..Limits::CREDENTIALS };

#[derive(clap::Args)]
#[command(next_help_heading = "HTTP")]
pub struct Socket {
    /// Listen here, such as 127.0.0.1:8080. With port 0 the system chooses one
    #[arg(long, value_name = "ADDRESS:PORT")]
    pub listen: Option<SocketAddr>,
    /// Serve HTTPS with this chain of PEM certificates
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The chain's private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Serve plain HTTP beyond loopback, as behind a proxy that ends TLS
    #[arg(long, conflicts_with = "tls_cert")]
    allow_clear: bool,
}

pub struct Bound {
    socket: TcpListener,
    tls: Option<listener::TlsAcceptor>,
    pub origin: String,
}

impl Socket {
    /// With no address, it is a free port on loopback.
    pub async fn bind(&self) -> Result<Bound> {
        let address = self.listen.unwrap_or(([127, 0, 0, 1], 0).into());
        let files = self.tls_cert.as_ref().zip(self.tls_key.as_ref());
        let tls = files.map(|(chain, key)| listener::tls(chain, key)).transpose()?;
        ensure!(
            tls.is_some() || self.allow_clear || address.ip().is_loopback(),
            "secrets would cross the network in the clear; give --tls-cert, or --allow-clear"
        );
        let socket = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}"))?;
        let origin =
            format!("{}://{}", if tls.is_some() { "https" } else { "http" }, socket.local_addr()?);
        Ok(Bound { socket, tls, origin })
    }
}

impl Bound {
    pub async fn serve(self, router: Router, stop: impl Future<Output = ()>) {
        listener::serve(self.socket, self.tls, router, LIMITS, stop).await;
    }
}

#[derive(clap::Args)]
pub struct Callers {
    #[command(flatten)]
    pub socket: Socket,
    #[command(flatten)]
    guard: GuardArgs,
    #[command(flatten)]
    demands: PolicyArgs,
    #[command(flatten)]
    sources: SourceArgs,
}

impl Callers {
    pub fn guard(&self, wanted_by: &str) -> Result<AgentGuard> {
        let (guard, warnings) =
            self.guard.load(wanted_by, Rules::new(), &self.demands, &self.sources)?;
        warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
        Ok(guard)
    }

    /// Where the key of a server's domain is fetched from. Offline there is no such place.
    pub fn schema_sources(&self) -> Result<Sources> {
        Ok(self.sources.https()?.into_iter().fold(Sources::new(), Sources::then))
    }

    /// Whoever could change these files could choose whom the gate believes.
    pub fn reserve(&self, config: &mut Config) {
        config.reserved.extend(self.sources.files().map(PathBuf::from));
        config
            .reserved
            .extend([&self.socket.tls_cert, &self.socket.tls_key].into_iter().flatten().cloned());
        if let Some(pins) = self.guard.pin_store() {
            config.reserved.extend(
                ["", "state", "lock"].map(|extension| pins.with_added_extension(extension)),
            );
        }
    }
}
