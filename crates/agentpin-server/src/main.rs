//! `agentpin-server`: serves a domain's AgentPin documents and issues credentials, or verifies agents for a proxy.

mod dev;
mod directory;
mod forward_auth;
mod log;
mod metrics;
mod optional_document;
mod routes;
mod site;
mod token;

use std::future::pending;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use clap::Parser;
use pinproof_cli::completions::{self, Shell};
use pinproof_cli::guard::GuardArgs;
use pinproof_cli::listener::{self, Limits};
use pinproof_cli::output::redact_pin;
use pinproof_cli::policy::PolicyArgs;
use pinproof_cli::sources::SourceArgs;
use pinproof_core::agent::{Discovery, Revocations};
use pinproof_core::encoding::Printable;
use tokio::net::TcpListener;

use crate::dev::DevFolder;
use crate::directory::Directory;
use crate::routes::Service;
use crate::site::{Files, Site};
use crate::token::TokenService;

/// The flags that only verifying uses.
const SOURCES: [&str; 5] =
    ["trust_bundle", "discovery_dir", "wba_directory", "check_dns", "online"];

/// Serve a domain's AgentPin documents and keys, and issue credentials to its workloads; or, with --forward-auth, verify agents for a proxy.
///
/// The files are checked at start, and loaded again within a second of a change. Logs go to standard
/// error, one JSON object a line.
#[derive(Parser)]
#[command(name = "agentpin-server", version)]
#[command(mut_group("PolicyArgs", |flags| flags.requires("forward_auth")))]
#[command(mut_group("GuardArgs", |flags| flags.requires("forward_auth")))]
#[command(group = clap::ArgGroup::new("sources").multiple(true).requires("forward_auth").args(SOURCES))]
struct Args {
    /// The discovery document [default: both documents that `agentpin init` made under public/]
    #[arg(long, value_name = "FILE")]
    discovery: Option<PathBuf>,
    /// The revocation list
    #[arg(long, value_name = "FILE")]
    revocation: Option<PathBuf>,
    /// The vector key ring [default: vectorpin-keys.json beside the discovery document, once it is there]
    #[arg(long, value_name = "FILE")]
    vector_keys: Option<PathBuf>,
    /// The A2A agent card [default: agent-card.json beside the discovery document, once it is there]
    #[arg(long, value_name = "FILE")]
    agent_card: Option<PathBuf>,
    /// The SchemaPin key for tools [default: schemapin.json beside the discovery document, once it is there]
    #[arg(long, value_name = "FILE")]
    schemapin: Option<PathBuf>,
    /// Serve a Web Bot Auth key directory with this Ed25519 or RSA private key. It can be repeated
    #[arg(long, value_name = "FILE")]
    wba_key: Vec<PathBuf>,
    /// Also sign that directory for this host, beside the domain's own. It can be repeated
    #[arg(long, value_name = "HOST[:PORT]", requires = "wba_key")]
    wba_authority: Vec<String>,
    /// Issue credentials at /token, to the workloads that this TOML file lists
    #[arg(long, value_name = "FILE")]
    token_config: Option<PathBuf>,
    /// Try it out: issue and verify on loopback, for a made-up domain that is kept in this folder [default: .agentpin-dev]
    #[arg(long, value_name = "FOLDER", num_args = 0..=1, default_missing_value = ".agentpin-dev")]
    #[arg(conflicts_with_all = ["forward_auth", "discovery", "revocation", "token_config", "bind"])]
    dev: Option<PathBuf>,
    /// The address to listen on; 0.0.0.0 or :: for all
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1")]
    bind: String,
    /// The port; 0 takes a free one
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// Serve /metrics on this port, over HTTP
    #[arg(long, value_name = "PORT")]
    metrics_port: Option<u16>,
    /// The address for that port
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1", requires = "metrics_port")]
    metrics_bind: String,
    /// Serve HTTPS with this chain of PEM certificates, which is read again when it is renewed
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Send Strict-Transport-Security, which binds browsers for the whole host
    #[arg(long)]
    hsts: bool,
    /// How long the discovery document may be cached; 0 for no-cache
    #[arg(long, value_name = "SECONDS", default_value_t = 3600)]
    discovery_max_age: u32,
    /// How long the revocation list and the key ring may be cached; 0 for no-cache
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = clap::value_parser!(u32).range(..=300))]
    revocation_max_age: u32,
    /// Print the script that completes these flags in a shell, and exit
    #[arg(long, value_name = "SHELL", exclusive = true)]
    completions: Option<Shell>,
    /// Serve no documents, and answer /verify for nginx or Envoy: 200 with the agent in headers, 401, 403 or 503
    #[arg(long, help_heading = "Forward authentication")]
    #[arg(conflicts_with_all = ["discovery", "revocation", "vector_keys", "agent_card", "schemapin", "wba_key", "token_config", "metrics_port"])]
    forward_auth: bool,
    #[command(flatten)]
    routes: forward_auth::Args,
    #[command(flatten)]
    guard: GuardArgs,
    #[command(flatten)]
    policy_args: PolicyArgs,
    #[command(flatten)]
    sources: SourceArgs,
}

#[tokio::main]
async fn main() -> ExitCode {
    let args = pinproof_cli::arguments::parse::<Args>();
    let _log = log::start();
    match run(args).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!(error = %Printable::new(&redact_pin(format!("{error:#}"))), "cannot serve");
            ExitCode::FAILURE
        }
    }
}

impl Args {
    fn site(&self) -> Result<Arc<Site>> {
        let made_by_init = |path| PathBuf::from(format!("public{path}"));
        let (discovery, revocations) = match self.discovery.clone() {
            Some(discovery) => (discovery, self.revocation.clone()),
            None => (
                made_by_init(Discovery::PATH),
                self.revocation.clone().or_else(|| Some(made_by_init(Revocations::PATH))),
            ),
        };
        let (vector_keys, card) = (self.vector_keys.clone(), self.agent_card.clone());
        let files =
            Files { discovery, revocations, vector_keys, card, tool_key: self.schemapin.clone() };
        let site = Arc::new(Site::load(files)?);
        site.watch()?;
        Ok(site)
    }

    fn service(&self, site: Arc<Site>) -> Result<Arc<Service>> {
        let entity = site.current().discovery.parsed.entity().clone();
        let directory = Directory::load(&self.wba_key, &entity, &self.wba_authority)?;
        let tokens = self.token_config.clone().map(|path| TokenService::start(path, site.clone()));
        let max_ages = [self.discovery_max_age, self.revocation_max_age];
        Service::new(site, directory, tokens.transpose()?, max_ages, self.hsts)
    }

    fn verifier(&self) -> Result<Router> {
        self.routes.router(&self.guard, &self.policy_args, &self.sources)
    }

    /// What the main port answers, and the service for the documents if there is one.
    fn router(&mut self) -> Result<(Router, Option<Arc<Service>>)> {
        if self.forward_auth {
            return Ok((self.verifier()?, None));
        }
        let Some(folder) = self.dev.as_deref().map(DevFolder::prepare).transpose()? else {
            let service = self.service(self.site()?)?;
            return Ok((service.router(), Some(service)));
        };
        self.discovery = Some(folder.discovery());
        self.revocation = Some(folder.revocations());
        self.token_config = Some(folder.config());
        let site = self.site()?;
        folder.mirror(site.clone())?;
        let service = self.service(site)?;
        let verifier = Self::try_parse_from(folder.verifier_arguments())?.verifier()?;
        Ok((verifier.fallback_service(service.router()), Some(service)))
    }
}

async fn bind(host: &str, port: u16) -> Result<TcpListener> {
    let host = host.trim_matches(['[', ']']);
    let socket = TcpListener::bind((host, port)).await;
    socket.with_context(|| format!("cannot listen on {host}, port {port}"))
}

async fn run(mut args: Args) -> Result<()> {
    if let Some(shell) = args.completions {
        return Ok(completions::print::<Args>(shell)?);
    }
    let (router, service) = args.router()?;
    let entity = service.as_deref().map(Service::entity);
    let tls = args
        .tls_cert
        .zip(args.tls_key)
        .map(|(chain, key)| listener::tls(&chain, &key))
        .transpose()?;
    let stop = listener::stop_signal()?;
    let socket = bind(&args.bind, args.port).await?;
    if let Some((service, port)) = service.zip(args.metrics_port) {
        let (socket, router) = (bind(&args.metrics_bind, port).await?, service.metrics_router());
        let url = format!("http://{}/metrics", socket.local_addr()?);
        tracing::info!(url, "serving metrics");
        tokio::spawn(listener::serve(socket, None, router, Limits::DOCUMENTS, pending::<()>()));
    }

    let url =
        format!("{}://{}", if tls.is_some() { "https" } else { "http" }, socket.local_addr()?);
    match socket.local_addr()?.ip().is_loopback() {
        true => tracing::info!(
            url,
            entity,
            "listening on loopback only; --bind 0.0.0.0 accepts other hosts"
        ),
        false => tracing::info!(url, entity, "listening"),
    }
    let verifies = args.forward_auth || args.dev.is_some();
    let limits = if verifies { Limits::CREDENTIALS } else { Limits::DOCUMENTS };
    listener::serve(socket, tls, router, limits, stop).await;
    tracing::info!("stopped");
    Ok(())
}
