use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use pinproof_cli::listener::stop_signal;
use pinproof_cli::output::note;
use pinproof_core::encoding::Digest;
use pinproof_gate::Tool;
#[cfg(unix)]
use tokio::signal::unix;

use super::gating::{Rules, local_caller};
use super::listening::Callers;
use crate::mcp::{self, Catalogue, Proxy, Signatures, Upstream};

/// Stand between an MCP client and a server, and decide each call
///
/// It speaks to the client on standard input and output, or with --listen over streamable HTTP, where each
/// request needs an AgentPin credential. A tool that is not allowed is neither listed nor called.
#[derive(clap::Args)]
#[command(mut_group("GuardArgs", |flags| flags.requires("listen")))]
#[command(mut_group("PolicyArgs", |flags| flags.requires("listen")))]
pub struct Args {
    #[command(flatten)]
    rules: Rules,
    /// The server's program and its arguments
    #[arg(last = true, value_name = "COMMAND", required_unless_present = "contracts")]
    command: Vec<OsString>,
    #[command(flatten)]
    callers: Callers,
}

pub async fn run(Args { rules, command, callers }: &Args) -> Result<()> {
    let (signal, hangup) = (stop_signal()?, hangup(callers.socket.listen.is_none())?);
    let mut stop = std::pin::pin!(async {
        tokio::select! {
            () = signal => {}
            () = hangup => {}
        }
    });
    let (mut config, mut contracts) = rules.load()?;
    callers.reserve(&mut config);
    for unrunnable in contracts.extract_if(.., |contract| !contract.is_runnable()) {
        note(format_args!(
            "warning: {} is not served, since it has no command or request of its own",
            unrunnable.name()
        ));
    }
    ensure!(!command.is_empty() || !contracts.is_empty(), "there is no tool to serve");
    let is_named = config.server.name.is_some();
    config.server.name.get_or_insert_with(|| name_of(command, rules.contracts.as_deref()));
    let signatures = Signatures::of(&config, &callers.sources)?;
    let http = match callers.socket.listen {
        Some(_) => Some((callers.guard("--listen")?, callers.socket.bind().await?)),
        None => None,
    };
    let builder = rules.setup.builder(config.clone())?.command(command);

    let (upstream, definitions) = match &command[..] {
        [] => (None, Vec::new()),
        [program, arguments @ ..] => tokio::select! {
            started = Upstream::start(program, arguments, &config.env) => started.map(|(server, tools)| (Some(server), tools))?,
            () = &mut stop => return Ok(()),
        },
    };
    let names = Vec::from_iter(
        definitions.iter().filter_map(|tool| tool["name"].as_str()).chain(mcp::METHODS),
    );
    let tools = names.iter().map(|name| Tool::without_schema(name));
    let gate = builder.tools(tools.chain(contracts.iter().cloned().map(Tool::from))).open()?;
    note(format_args!("agentgate: the trail is {}", gate.trail().display()));
    if contracts.is_empty() && !names.iter().any(|name| gate.allows(name)) {
        let offered = names[..names.len() - mcp::METHODS.len()].join(", ");
        note(format_args!("warning: no tool is allowed; give --allow with any of: {offered}"));
    }
    let all = Vec::from_iter(
        names.iter().copied().chain(contracts.iter().map(|contract| contract.name())),
    );
    for rule in config.unmatched_rules(&all) {
        note(format_args!("warning: there is a rule for {rule}, and no such tool"));
    }

    let reported_name =
        upstream.as_ref().filter(|_| !is_named).map(Upstream::name).unwrap_or_default();
    let catalogue = Catalogue::new(gate.clone(), contracts, upstream, reported_name, signatures);
    let proxy = Proxy::new(gate.clone(), catalogue, http.is_none().then(|| local_caller(&config)));
    let work = async {
        proxy.catalogue().load_definitions(definitions).await?;
        let Some((guard, bound)) = http else { return proxy.clone().serve_stdio().await };
        note(format_args!("agentgate: listening on {}/mcp", bound.origin));
        bound.serve(proxy.clone().router().layer(guard), std::future::pending()).await;
        Ok(())
    };
    let outcome = tokio::select! {
        outcome = work => outcome,
        () = proxy.catalogue().watch() => Err(anyhow!("the server has exited")),
        () = stop => Ok(()),
    };
    // First, since a client may kill the gate if it lingers.
    let closed = gate.close();
    proxy.catalogue().stop().await;
    outcome.and(Ok(closed?))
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

/// The command line, which can hold a password, is shown to people only by its first words.
fn name_of(command: &[OsString], contracts: Option<&Path>) -> String {
    let words = command.iter().map(Path::new).chain(contracts);
    let exact = Vec::from_iter(
        words.clone().map(|word| word.canonicalize().unwrap_or_else(|_| word.into())),
    );
    let hash = Digest::of(
        &Vec::from_iter(exact.iter().map(|path| path.as_os_str().as_encoded_bytes())).join(&0),
    );
    let is_safe_to_show = |word: &&str| !word.starts_with('-') && !word.contains([':', '=']);
    let first_words = words
        .filter_map(Path::to_str)
        .filter(|&word| word != "-y")
        .take_while(is_safe_to_show)
        .take(2);
    format!("{} ({})", Vec::from_iter(first_words).join(" "), hex::encode(&hash.as_bytes()[..8]))
}
