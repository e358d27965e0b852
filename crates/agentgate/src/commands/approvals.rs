use anyhow::Result;
use pinproof_cli::listener::stop_signal;
use pinproof_cli::output::{note, say, say_json};
use pinproof_gate::Home;
use pinproof_gate::approvals::Approvals;

use super::gating::HomeArgs;
use super::listening::Socket;
use crate::page::{self, RequestView};

/// See and decide the calls, and the changed tools, that wait for a person
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    home_args: HomeArgs,
    /// List them as JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show each one in full. This is the default
    List,
    /// Let a call run once with the arguments shown, or accept a tool's new definition
    Approve {
        #[command(flatten)]
        decision: Decision,
        /// Also let every later call of that tool run, until it is revoked or the tool changes
        #[arg(long)]
        always: bool,
    },
    /// Refuse it
    Deny(Decision),
    /// List the tools that were approved with --always
    Standing,
    /// Take such an approval back
    Revoke {
        /// The ids that `standing` shows
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// Serve a page for deciding and for seeing what agents did, and print its address, which holds its secret
    Serve(Socket),
}

#[derive(clap::Args)]
struct Decision {
    /// The ids of the requests
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
    /// Who decides, for the trail
    #[arg(
        long,
        value_name = "NAME",
        env = "USER",
        default_value = "unknown",
        hide_env_values = true
    )]
    by: String,
}

pub async fn run(args: &Args) -> Result<()> {
    let home = Home::open(args.home_args.load()?.home.as_deref())?;
    let approvals = Approvals::of(&home);
    match args.command.as_ref().unwrap_or(&Command::List) {
        Command::List if args.json => say_json(&approvals.waiting()?)?,
        Command::List => {
            let waiting = approvals.waiting()?;
            if waiting.is_empty() {
                note(format_args!("nothing waits in {}", home.path().display()));
            }
            for view in waiting.iter().map(RequestView::from) {
                say(format_args!("{}  {}", view.id, view.title))?;
                view.lines().try_for_each(|line| say(format_args!("    {line}")))?;
            }
        }
        Command::Approve { decision: Decision { ids, by }, always } => {
            let approve = if *always { Approvals::approve_always } else { Approvals::approve };
            for id in ids {
                say(format_args!(
                    "approved: {}",
                    RequestView::from(&approve(&approvals, id, by)?).title
                ))?;
            }
        }
        Command::Standing if args.json => say_json(&approvals.standing()?)?,
        Command::Standing => approvals.standing()?.iter().try_for_each(|standing| {
            say(format_args!("{}  {}", standing.id, page::describe(standing)))
        })?,
        Command::Revoke { ids } => {
            for id in ids {
                say(format_args!("revoked: {}", page::describe(&approvals.revoke(id)?)))?;
            }
        }
        Command::Deny(Decision { ids, by }) => {
            for id in ids {
                say(format_args!("denied: {}", RequestView::from(&approvals.deny(id, by)?).title))?;
            }
        }
        Command::Serve(socket) => {
            pinproof_gate::child::disable_process_dumps()?;
            let (stop, bound) = (stop_signal()?, socket.bind().await?);
            // A browser sends nothing after the # to a server, so the secret is in no log.
            say(format_args!("{}/#{}", bound.origin, *home.page_secret()))?;
            bound.serve(page::router(&home), stop).await;
        }
    }
    Ok(())
}
