use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use pinproof_cli::listener::stop_signal;
use pinproof_cli::output::{say, say_json};
use pinproof_core::encoding::Printable;
use pinproof_gate::{Arguments, Cause, Tool};

use super::gating::{Setup, read_contract};

/// Check and run ToolClad contracts
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Check a manifest
    Validate(Manifest),
    /// Print it as an MCP tool
    Schema(Manifest),
    /// Check the arguments, and print what would run
    Test(Call),
    /// Run it through the gate, and print the evidence envelope
    ///
    /// Exits 0 only if the envelope's status is success. A call that is refused prints no envelope.
    Run(Box<Run>),
}

#[derive(clap::Args)]
struct Manifest {
    /// A .clad.toml file
    manifest: PathBuf,
}

#[derive(clap::Args)]
struct Call {
    /// A .clad.toml file
    manifest: PathBuf,
    /// An argument. It can be repeated
    #[arg(long = "arg", value_name = "NAME=VALUE")]
    arguments: Vec<String>,
}

#[derive(clap::Args)]
struct Run {
    #[command(flatten)]
    call: Call,
    /// Wait for a person if one must approve. Otherwise it exits, and can be run again once they have
    #[arg(long)]
    wait: bool,
    /// Let the call name this host. It can be repeated [default: none]
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    allow_host: Vec<String>,
    /// Declare no intent, so that the call can name any host, and files such as .env
    #[arg(long, conflicts_with = "allow_host")]
    no_intent: bool,
    /// Turn off the scan for injected instructions, and redaction
    #[arg(long)]
    no_scan: bool,
    #[command(flatten)]
    setup: Setup,
}

impl Call {
    fn arguments(&self) -> Result<Arguments> {
        let mut arguments = Arguments::new();
        for given in &self.arguments {
            let (name, value) = given.split_once('=').context("--arg takes NAME=VALUE")?;
            ensure!(
                arguments.insert(name.into(), value.into()).is_none(),
                "{} is given twice",
                Printable::quoted(name)
            );
        }
        Ok(arguments)
    }
}

pub async fn run(args: &Args) -> Result<()> {
    match &args.command {
        Command::Validate(file) => {
            say(format_args!("{} is valid", read_contract(&file.manifest)?.name()))?
        }
        Command::Schema(file) => say_json(&read_contract(&file.manifest)?.schema())?,
        Command::Test(call) => {
            let (contract, arguments) = (read_contract(&call.manifest)?, call.arguments()?);
            contract.check_addresses(&arguments).await?;
            say(contract.preview(&arguments)?)?
        }
        Command::Run(run) => execute(run).await?,
    }
    Ok(())
}

async fn execute(Run { call, wait, allow_host, no_intent, no_scan, setup }: &Run) -> Result<()> {
    let (contract, arguments, mut config) =
        (read_contract(&call.manifest)?, call.arguments()?, setup.load()?);
    ensure!(
        !contract.is_callback(),
        "the dispatch of {} is callback, so it has nothing to run",
        contract.name()
    );
    ensure!(
        !*no_intent || setup.home_args.config.is_none(),
        "--no-intent would set aside the intent of --config"
    );
    allow_host.iter().for_each(|host| config.allow_host(host));
    if config.allows_nothing() {
        config.allow(contract.name());
    }
    if *no_scan {
        config.turn_off_scan();
    }
    config.server.name.get_or_insert_with(|| "agentgate contract run".into());
    let tool = Tool::from(contract.clone());
    let (stop, builder) = (stop_signal()?, setup.builder(config)?.tools([tool.clone()]));
    let gate = if *no_intent { builder.without_intent() } else { builder }.open()?;
    let work = async {
        let gating = gate.observe(gate.local_caller()).reason().propose(&tool, arguments.into());
        match gating.check_within(if *wait { Duration::MAX } else { Duration::ZERO }).await {
            Ok(acting) => Ok(acting.run(|call| contract.run(call)).await?),
            Err(why) if why.cause() == Cause::Pending => {
                bail!("{why}; see `agentgate approvals`, and run this again")
            }
            Err(why) => Err(why.into()),
        }
    };
    // The child has a group of its own, which Ctrl-C would not reach.
    let envelope = tokio::select! {
        envelope = work => envelope,
        () = stop => Err(anyhow!("it was interrupted")),
    };
    let closed = gate.close();
    let envelope = envelope?;
    say_json(&envelope)?;
    closed?;
    ensure!(envelope["status"] == "success", "the status of the run is {}", envelope["status"]);
    Ok(())
}
