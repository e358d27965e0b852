use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use pinproof_cli::files;
use pinproof_cli::listener::stop_signal;
use pinproof_cli::output::note;
use pinproof_core::encoding::decode_text;
use pinproof_gate::Tool;
use serde_json::Value;

use super::gating::Rules;
use super::listening::Callers;
use crate::checkpoints;

const MAX_TOOLS_BYTES: usize = 16 << 20;

/// Serve the three checkpoints over HTTP, for an agent that runs its own tools
///
/// They are POST /v1/input, /v1/tool-call and /v1/tool-result. Each request needs an AgentPin credential.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    rules: Rules,
    /// A JSON list of tools, each with a name and an inputSchema that its arguments must fit
    #[arg(long, value_name = "FILE", help_heading = None)]
    tools: Option<PathBuf>,
    #[command(flatten)]
    callers: Callers,
}

pub async fn run(Args { rules, tools, callers }: &Args) -> Result<()> {
    let stop = stop_signal()?;
    let (mut config, contracts) = rules.load(false)?;
    let needs_signatures = config.server.domain.is_some();
    ensure!(
        !needs_signatures || tools.is_some(),
        "[server] has a domain, so give its signed tools with --tools"
    );
    callers.reserve(&mut config);
    config.reserved.extend(tools.clone());
    config.server.name.get_or_insert_with(|| "agentgate serve".into());
    let read =
        |path: &PathBuf| read_tools(path).with_context(|| format!("cannot use {}", path.display()));
    let (definitions, mut tools) = tools.as_ref().map(read).transpose()?.unwrap_or_default();
    tools.extend(contracts.into_iter().map(Tool::from));
    let mut names = BTreeSet::new();
    if let Some(duplicate) = tools.iter().find(|tool| !names.insert(tool.name())) {
        bail!("two tools are named {}", duplicate.name());
    }
    let (guard, bound) = (callers.guard("serve")?, callers.socket.bind().await?);
    let builder = rules.setup.builder(config)?.schema_sources(callers.schema_sources()?);
    let gate = if tools.is_empty() { builder } else { builder.tools(tools.clone()) }.open()?;
    if needs_signatures {
        tools.splice(..definitions.len(), gate.admit_tools("", &definitions).await?);
        tools
            .iter()
            .filter_map(Tool::refusal)
            .for_each(|why| note(format_args!("warning: {}", why.reason())));
    }
    note(format_args!("agentgate: the trail is {}", gate.trail().display()));
    note(format_args!("agentgate: listening on {}", bound.origin));
    tokio::select! {
        () = bound.serve(checkpoints::router(gate.clone(), tools).layer(guard), std::future::pending()) => {}
        () = stop => {}
    }
    Ok(gate.close()?)
}

/// A list, or what `tools/list` returns.
fn read_tools(path: &Path) -> Result<(Vec<Value>, Vec<Tool>)> {
    let bytes = files::read(path, MAX_TOOLS_BYTES)?;
    ensure!(bytes.len() <= MAX_TOOLS_BYTES, "it is over {MAX_TOOLS_BYTES} bytes");
    let file: Value = serde_json::from_str(&decode_text(&bytes)?)?;
    let tools = file.get("tools").unwrap_or(&file).as_array().filter(|list| !list.is_empty());
    let definitions = tools.context("it is not a list of tools")?;
    Ok((
        definitions.clone(),
        definitions.iter().map(Tool::from_definition).collect::<Result<_, _>>()?,
    ))
}
