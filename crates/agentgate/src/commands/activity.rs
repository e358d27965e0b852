use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pinproof_cli::listener::stop_signal;
use pinproof_cli::output::{note, say, say_json};
use pinproof_gate::Home;
use url::Url;

use super::gating::HomeArgs;
use crate::activity::{self, Event, Filter, Verdict, otlp};

const FOLLOW_INTERVAL: Duration = Duration::from_secs(5);

/// Show what agents did, across all the trails of the gate's home
///
/// Exits 1 if a trail that it read is damaged.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    /// Show the newest this many
    #[arg(long, value_name = "COUNT", default_value = "100")]
    limit: std::num::NonZeroUsize,
    /// Print them as JSON
    #[arg(long)]
    json: bool,
    /// Send every event that it has not had to this OpenTelemetry collector, such as http://localhost:4318
    #[arg(long, value_name = "URL", conflicts_with_all = ["Filter", "limit", "json"])]
    otlp: Option<Url>,
    /// Go on sending new events until it is stopped
    #[arg(long, requires = "otlp")]
    follow: bool,
    #[command(flatten)]
    home_args: HomeArgs,
}

pub async fn run(args: &Args) -> Result<()> {
    let home = Home::open(args.home_args.load()?.home.as_deref())?;
    match &args.otlp {
        None => list(&home, args),
        Some(endpoint) if args.follow => follow(&home, endpoint).await,
        Some(endpoint) => Ok(say(format_args!(
            "events sent: {}",
            otlp::export(&home, endpoint).await.context("cannot export")?
        ))?),
    }
}

fn list(home: &Home, args: &Args) -> Result<()> {
    let events = activity::newest(home, &args.filter, args.limit.get())?;
    if args.json {
        say_json(&events)?;
    } else if events.is_empty() {
        note(format_args!("there is no such event in the trails of {}", home.path().display()));
    } else {
        let head =
            ["TIME", "SERVER", "AGENT", "TOOL", "VERDICT", "DETAIL"].map(String::from).into();
        let rows = Vec::from_iter([head].into_iter().chain(events.iter().map(Event::cells)));
        let widths = Vec::from_iter((0..rows[0].len()).map(|column| {
            rows.iter().map(|row| row[column].chars().count().min(60)).max().unwrap_or_default()
        }));
        for row in &rows {
            say(String::from_iter(
                row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")),
            )
            .trim_end())?;
        }
    }
    ensure!(events.iter().all(|event| event.verdict != Verdict::Damaged), "a trail is damaged");
    Ok(())
}

async fn follow(home: &Home, endpoint: &Url) -> Result<()> {
    let mut stop = std::pin::pin!(stop_signal()?);
    loop {
        // A collector that is away gets the events when it is back.
        if let Err(why) = otlp::export(home, endpoint).await {
            note(format_args!("warning: {why:#}"));
        }
        if tokio::time::timeout(FOLLOW_INTERVAL, &mut stop).await.is_ok() {
            return Ok(());
        }
    }
}
