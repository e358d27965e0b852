//! The flags that set up a gate. Each adds to the configuration file, or takes the place of its value.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use pinproof_cli::output::note;
use pinproof_gate::contract::Contract;
use pinproof_gate::{Builder, Config, Gate, child};
use pinproof_signer::KeySource;

/// Where the gate's state is.
#[derive(clap::Args)]
pub struct HomeArgs {
    /// The gate's rules, in TOML
    #[arg(long, value_name = "FILE", global = true)]
    pub config: Option<PathBuf>,
    /// The folder of its key, pins, approvals and trails [default: $AGENTGATE_HOME, or ~/.agentgate]
    #[arg(long, value_name = "FOLDER", global = true)]
    home: Option<PathBuf>,
}

impl HomeArgs {
    pub fn load(&self) -> Result<Config> {
        let mut config = self.config.as_deref().map(Config::read).transpose()?.unwrap_or_default();
        config.home = self.home.clone().or(config.home);
        Ok(config)
    }
}

/// What every gate takes.
#[derive(clap::Args)]
pub struct Setup {
    #[command(flatten)]
    pub home_args: HomeArgs,
    /// Write the trail here, or go on with it [default: a new file in the home]
    #[arg(long, value_name = "FILE")]
    trail: Option<PathBuf>,
    /// Sign the trail with this Ed25519 key: a file, env:VARIABLE, or a pkcs11:, vault: or command: source [default: the home's]
    #[arg(long, value_name = "KEY")]
    private_key: Option<KeySource>,
    /// A file of Cedar policies. It can be repeated
    #[arg(long, value_name = "FILE")]
    policy: Vec<PathBuf>,
    /// An address, range, host or *.host that contracts can be aimed at. It can be repeated
    #[arg(long, value_name = "TARGET", value_delimiter = ',')]
    scope: Vec<String>,
    /// Pass this variable on to a contract's command. It can be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    env: Vec<String>,
}

impl Setup {
    pub fn load(&self) -> Result<Config> {
        child::disable_process_dumps()
            .context("cannot hide the gate's memory from its children")?;
        let mut config = self.home_args.load()?;
        config.trail = self.trail.clone().or(config.trail);
        config.policies.extend(self.policy.clone());
        config.scope.extend(self.scope.clone());
        config.env.extend(self.env.clone());
        config.reserved.extend(self.private_key.iter().flat_map(KeySource::sensitive_files));
        for name in self.private_key.iter().flat_map(KeySource::sensitive_variables) {
            ensure!(
                !config.env.iter().any(|passed| passed == name),
                "{name} holds the gate's key, and no child gets it"
            );
        }
        child::check_variables(&config.env)?;
        Ok(config)
    }

    /// Whether a variable holds a secret of the gate's.
    pub fn is_own_variable(&self, name: &str) -> bool {
        child::is_own_variable(name)
            || self
                .private_key
                .iter()
                .flat_map(KeySource::sensitive_variables)
                .any(|own| own == name)
    }

    pub fn builder(&self, config: Config) -> Result<Builder> {
        let key = self.private_key.as_ref().map(KeySource::ed25519).transpose()?;
        let builder = Gate::builder(config).on_request(|request| {
            note(format_args!(
                "agentgate: {} waits as request {}; see `agentgate approvals`",
                request.tool, request.id
            ));
        });
        Ok(key.into_iter().fold(builder, Builder::signer))
    }
}

/// What a gate that stands before many calls takes.
#[derive(clap::Args)]
pub struct Rules {
    /// Allow only this tool, or those that fit a pattern with *. It can be repeated [default for a server: those
    /// that are marked as read-only run, and the others wait for a person]
    #[arg(long, value_name = "TOOL", value_delimiter = ',')]
    allow: Vec<String>,
    /// Make calls of this allowed tool wait for a person, as send_email, delete_* and transfer_* do
    #[arg(long, value_name = "TOOL", value_delimiter = ',')]
    flag: Vec<String>,
    /// Let this tool run, although it would wait for a person by default
    #[arg(long, value_name = "TOOL", value_delimiter = ',')]
    unflag: Vec<String>,
    /// Refuse this tool, or a method such as sampling/createMessage
    #[arg(long, value_name = "TOOL", value_delimiter = ',')]
    block: Vec<String>,
    /// Let tools read and write this file or folder. It can be repeated [default for a confined server: none]
    #[arg(long, value_name = "PATH")]
    allow_path: Vec<String>,
    /// Let tools reach this host, or one port of it as HOST:PORT. It can be repeated [default: none]
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    allow_host: Vec<String>,
    /// Let calls name files such as .env, and results hold keys
    #[arg(long)]
    allow_secrets: bool,
    /// A folder of .clad.toml contracts. With no allow-list, all of them are allowed
    #[arg(long, value_name = "FOLDER")]
    pub contracts: Option<PathBuf>,
    /// Turn off the scan for injected instructions, and redaction
    #[arg(long)]
    no_scan: bool,
    #[command(flatten)]
    pub setup: Setup,
}

impl Rules {
    pub fn load(&self, has_server: bool) -> Result<(Config, Vec<Arc<Contract>>)> {
        let mut config = self.setup.load()?;
        self.allow.iter().for_each(|tool| config.allow(tool));
        self.flag.iter().for_each(|tool| config.flag(tool));
        self.unflag.iter().for_each(|tool| config.unflag(tool));
        self.block.iter().for_each(|tool| config.block(tool));
        self.allow_path.iter().for_each(|path| config.allow_path(path));
        self.allow_host.iter().for_each(|host| config.allow_host(host));
        if self.allow_secrets {
            config.allow_secrets();
        }
        if self.no_scan {
            config.turn_off_scan();
        }
        let mut contracts: Vec<Arc<Contract>> = Vec::new();
        for path in self.contracts.as_deref().map(Contract::list).transpose()?.unwrap_or_default() {
            let contract = read_contract(&path)?;
            let name = contract.name();
            ensure!(
                contracts.iter().all(|other| other.name() != name),
                "two contracts are named {name}"
            );
            contracts.push(contract);
        }
        if config.allows_nothing() && has_server {
            config.go_by_annotations();
        } else if config.allows_nothing() {
            contracts.iter().for_each(|contract| config.allow(contract.name()));
        }
        self.contracts.iter().for_each(|folder| config.reserve_rules(folder.clone()));
        Ok((config, contracts))
    }
}

pub fn read_contract(path: &Path) -> Result<Arc<Contract>> {
    let contract = Contract::read(path)?;
    contract
        .warnings()
        .iter()
        .for_each(|warning| note(format_args!("warning: in {}, {warning}", path.display())));
    Ok(contract.into())
}
