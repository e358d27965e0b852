use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use pinproof_cli::listener::stop_signal;
use pinproof_cli::output::note;
use pinproof_core::encoding::Digest;
use pinproof_gate::{Config, Enforcement, Gate, Tool};
use pinproof_sandbox::Packages;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use serde_json::json;
#[cfg(unix)]
use tokio::signal::unix;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::gating::Rules;
use super::listening::Callers;
use crate::mcp::process::{Launch, Process};
use crate::mcp::remote::{OAuth, OAuthArgs, Remote, parse_url};
use crate::mcp::{
    Catalogue, Hints, KnownBy, Link, Proxy, SharedSession, Upstream, contracts, relay,
};

/// How long the trail stays open for the connections of a server that is saving. Clients kill the gate soon after.
const SAVING_TIME: Duration = Duration::from_secs(3);

/// Stand between an MCP client and a server, confine the server, and decide each call
///
/// It speaks to the client on standard input and output, or with --listen over streamable HTTP, where each
/// request needs an AgentPin credential. A tool that is not allowed is neither listed nor called.
#[derive(clap::Args)]
#[command(mut_group("GuardArgs", |flags| flags.requires("listen")))]
#[command(mut_group("PolicyArgs", |flags| flags.requires("listen")))]
#[command(mut_group("OAuthArgs", |flags| flags.requires("url")))]
pub struct Args {
    /// What people see the server as, in approvals and in `agentgate activity`
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    rules: Rules,
    /// Let the server read this file or folder, and not change it. It can be repeated
    #[arg(long, value_name = "PATH", conflicts_with = "unconfined")]
    allow_read: Vec<PathBuf>,
    /// As --allow-host, for a name whose address is on a private network
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    allow_private_host: Vec<String>,
    /// Keep this file or folder from the server, even within --allow-path. It can be repeated
    #[arg(long, value_name = "PATH")]
    reserve: Vec<PathBuf>,
    /// Download a server of npx or uvx again, in place of the version that it first got
    #[arg(long, conflicts_with_all = ["unconfined", "url"])]
    update: bool,
    /// Run the server with all your rights. Paths and hosts are then only looked for among a call's arguments
    #[arg(long, conflicts_with = "url")]
    unconfined: bool,
    /// The server's program and its arguments
    #[arg(last = true, value_name = "COMMAND", required_unless_present_any = ["contracts", "url"])]
    command: Vec<OsString>,
    /// The address of a server that speaks streamable HTTP, in place of a command
    #[arg(long, help_heading = "A remote server", conflicts_with_all = ["command", "allow_private_host"])]
    url: Option<String>,
    /// Send the bearer token that this variable holds [default: sign in with OAuth, if the server asks]
    #[arg(long, value_name = "VARIABLE", help_heading = "A remote server", requires = "url")]
    bearer_env: Option<String>,
    /// Send a header, with the value of a variable that has its name or the one given. It can be repeated
    #[arg(
        long,
        value_name = "HEADER[=VARIABLE]",
        help_heading = "A remote server",
        requires = "url"
    )]
    header_env: Vec<String>,
    #[command(flatten)]
    oauth: OAuthArgs,
    #[command(flatten)]
    callers: Callers,
}

enum Server {
    Process(Process),
    Remote(JoinHandle<()>),
    None,
}

pub async fn run(args: &Args) -> Result<()> {
    let Args { rules, callers, .. } = args;
    let (signal, hangup) = (stop_signal()?, hangup(callers.socket.listen.is_none())?);
    let mut stop = std::pin::pin!(async {
        tokio::select! {
            () = signal => {}
            () = hangup => {}
        }
    });
    let (mut config, mut contracts) = rules.load(args.enforcement().is_some())?;
    let known_by = match config.server.name {
        Some(_) => KnownBy::Config,
        None => args.name.clone().map_or(KnownBy::Itself, KnownBy::Flag),
    };
    args.complete(&mut config)?;
    for unrunnable in contracts.extract_if(.., |contract| !contract.is_runnable()) {
        note(format_args!(
            "warning: {} is not served, since it has no command or request of its own",
            unrunnable.name()
        ));
    }
    ensure!(args.enforcement().is_some() || !contracts.is_empty(), "there is no tool to serve");
    ensure!(
        args.url.is_none() || !contracts.is_empty() || config.allowed_hosts().next().is_none(),
        "a remote server cannot be held to --allow-host"
    );
    let http = match callers.socket.listen {
        Some(_) => Some((callers.guard("--listen")?, callers.socket.bind().await?)),
        None => None,
    };
    let builder = rules
        .setup
        .builder(config)?
        .command(&args.words())
        .schema_sources(callers.schema_sources()?);
    let builder = args.enforcement().into_iter().fold(builder, pinproof_gate::Builder::server);
    let gate = builder.tools(contracts.iter().cloned().map(Tool::from)).open()?;
    note(format_args!("agentgate: the trail is {}", gate.trail().display()));

    let hints = Arc::<Hints>::default();
    let started = tokio::select! {
        started = args.start(&gate, &hints) => started.map(Some),
        () = &mut stop => Ok(None),
    };
    let Ok(Some((server, Link { outgoing, incoming }))) = started else {
        return started.and(Ok(gate.close()?));
    };
    let upstream = Arc::new(Upstream::new(outgoing));
    let catalogue = Arc::new(Catalogue::new(gate.clone(), contracts, upstream.clone(), known_by));
    let work = async {
        let Some((guard, bound)) = http else {
            return Ok(relay::serve(
                gate.clone(),
                catalogue,
                upstream.clone(),
                incoming,
                hints.clone(),
            )
            .await);
        };
        let session = Arc::new(SharedSession::new(upstream.clone()));
        let serve = async {
            session.start(&catalogue).await?;
            note(format_args!("agentgate: listening on {}/mcp", bound.origin));
            let proxy = Proxy::new(gate.clone(), catalogue.clone(), session.clone());
            tokio::join!(
                bound.serve(proxy.router().layer(guard), std::future::pending()),
                catalogue.watch(true)
            );
            anyhow::Ok(true)
        };
        let receive = async {
            upstream.receive(incoming, async |message| session.handle(&gate, message).await).await;
            // The calls that it left unanswered are told so first.
            sleep(Duration::from_millis(100)).await;
        };
        tokio::select! {
            outcome = serve => outcome,
            () = receive => Ok(false),
        }
    };
    let ended_well = tokio::select! {
        outcome = work => outcome,
        () = stop => Ok(true),
    };
    upstream.close();
    let closed = server.stop(&gate, &hints).await;
    match (ended_well?, args.enforcement()) {
        (true, _) => closed,
        (false, Some(Enforcement::Confined)) => Err(anyhow!(
            "the server has exited. If it lacked a file or a host, --allow-path, --allow-read and --allow-host give it one"
        )),
        (false, _) => Err(anyhow!("the server has exited")),
    }
}

impl Server {
    /// Gives it time to save, and closes the trail on the way.
    async fn stop(self, gate: &Gate, hints: &Hints) -> Result<()> {
        let mut process = match self {
            Self::Process(process) => process,
            Self::Remote(task) => {
                let closed = gate.close();
                let _ = timeout(SAVING_TIME, task).await;
                return Ok(closed?);
            }
            Self::None => return Ok(gate.close()?),
        };
        tokio::select! {
            _ = timeout(SAVING_TIME, process.exited()) => {}
            () = stop_signal()? => {}
        }
        hints.report_new_files(gate);
        let closed = gate.close();
        process.stop().await;
        Ok(closed?)
    }
}

impl Args {
    /// `None` if there are only contracts.
    fn enforcement(&self) -> Option<Enforcement> {
        match &self.url {
            Some(_) => Some(Enforcement::Remote),
            None if self.command.is_empty() => None,
            None => {
                Some(if self.unconfined { Enforcement::Unconfined } else { Enforcement::Confined })
            }
        }
    }

    /// What says which server it is. It can hold a password.
    fn words(&self) -> Vec<OsString> {
        self.url
            .as_ref()
            .map_or_else(|| self.command.clone(), |url| vec!["--url".into(), url.into()])
    }

    fn complete(&self, config: &mut Config) -> Result<()> {
        self.callers.reserve(config);
        config.reserved.extend(self.reserve.iter().map(|path| pinproof_io::paths::expand(path)));
        config.server.read_only_paths.extend(self.allow_read.clone());
        config.server.private_hosts.extend(self.allow_private_host.clone());
        let host = self
            .url
            .as_deref()
            .map(parse_url)
            .transpose()?
            .and_then(|url| url.host_str().map(String::from));
        let label = self.name.clone().or(host).unwrap_or_else(|| self.first_words());
        config.server.name.get_or_insert_with(|| format!("{label} ({})", self.fingerprint()));
        Ok(())
    }

    fn fingerprint(&self) -> String {
        let words = self.words();
        let words = words.iter().map(Path::new).chain(self.rules.contracts.as_deref());
        let exact = Vec::from_iter(words.map(pinproof_io::fs::resolved));
        let hash = Digest::of(
            &Vec::from_iter(exact.iter().map(|path| path.as_os_str().as_encoded_bytes())).join(&0),
        );
        hex::encode(&hash.as_bytes()[..8])
    }

    /// The program, and its script, its module or its package. Any other word could be a password.
    fn first_words(&self) -> String {
        let words = self.command.iter().map(Path::new).chain(self.rules.contracts.as_deref());
        let is_safe_to_show = |&(index, word): &(usize, &str)| {
            let is_module = self.command.get(1).is_some_and(|word| word == "-m");
            let is_known = index == 0
                || is_module
                || Path::new(word).exists()
                || Packages::of(&self.command).is_some();
            is_known && !word.starts_with('-') && !word.contains([':', '='])
        };
        let words =
            words.filter_map(Path::to_str).filter(|&word| word != "-y" && word != "-m").enumerate();
        Vec::from_iter(words.take_while(is_safe_to_show).take(2).map(|(_, word)| word)).join(" ")
    }

    async fn start(&self, gate: &Gate, hints: &Arc<Hints>) -> Result<(Server, Link)> {
        if let Some(url) = self.url.as_deref().map(parse_url).transpose()? {
            // Some services put the user's key in the path.
            let parts = url
                .path_segments()
                .into_iter()
                .flatten()
                .filter(|part| part.len() >= 24 && part.contains(|c: char| c.is_ascii_digit()));
            parts.into_iter().try_for_each(|part| gate.remember_secret(part))?;
            gate.declare_limits(json!({"origin": url.origin().ascii_serialization()}))?;
            let oauth =
                OAuth::new(url.clone(), self.oauth.clone(), gate.home(), Some(gate.clone()));
            return Remote::connect(url, self.headers(gate)?, oauth)
                .map(|(task, link)| (Server::Remote(task), link));
        }
        let is_passed =
            |(name, _): &(OsString, _)| !self.rules.setup.is_own_variable(&name.to_string_lossy());
        let launch = Launch {
            command: &self.command,
            environment: std::env::vars_os().filter(is_passed).collect(),
            state: gate.home().path().join("servers").join(self.fingerprint()),
            downloads_again: self.update,
        };
        let (process, link) = match self.enforcement() {
            None => return Ok((Server::None, contracts::empty_server())),
            Some(Enforcement::Unconfined) => launch.unconfined(gate)?,
            Some(_) => launch.confined(gate, hints).await?,
        };
        Ok((Server::Process(process), link))
    }

    fn headers(&self, gate: &Gate) -> Result<HeaderMap> {
        let named = self
            .header_env
            .iter()
            .map(|given| given.split_once('=').unwrap_or((given, given)))
            .map(|(header, variable)| (header, "", variable));
        let mut headers = HeaderMap::new();
        for (header, scheme, variable) in named.chain(
            self.bearer_env
                .as_deref()
                .map(|variable| (AUTHORIZATION.as_str(), "Bearer ", variable)),
        ) {
            // The flag's value may be the secret itself, given by mistake.
            let text = std::env::var(variable).ok().filter(|text| !text.trim().is_empty());
            let text =
                text.context("a variable that --bearer-env or --header-env names is not set")?;
            let header = HeaderName::try_from(header)
                .context("--header-env takes HEADER or HEADER=VARIABLE")?;
            let mut value = HeaderValue::try_from(format!("{scheme}{}", text.trim()))
                .with_context(|| format!("{variable} cannot be sent in a header"))?;
            value.set_sensitive(true);
            if header == AUTHORIZATION
                || ["key", "token", "secret", "auth"]
                    .iter()
                    .any(|word| header.as_str().contains(word))
            {
                gate.remember_secret(text.split_whitespace().last().unwrap_or_default())?;
            }
            headers.insert(header, value);
        }
        Ok(headers)
    }
}

/// Ends when the client's terminal closes, if `is_wanted`.
fn hangup(is_wanted: bool) -> Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let signal = is_wanted.then(|| unix::signal(unix::SignalKind::hangup())).transpose()?;
    Ok(async move {
        #[cfg(unix)]
        if let Some(mut signal) = signal {
            signal.recv().await;
            return;
        }
        std::future::pending().await
    })
}
