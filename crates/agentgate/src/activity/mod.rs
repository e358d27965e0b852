//! What agents did, across all the trails of a home. Only records whose signatures verify are shown.

pub mod otlp;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ValueEnum;
use pinproof_core::UnixTime;
use pinproof_core::encoding::{Json, Printable};
use pinproof_core::keys::PublicKey;
use pinproof_core::trail::{Kind, Step, Trail};
use pinproof_gate::scan::reveal;
use pinproof_gate::{Error, Home, TrailFile};
use serde::Serialize;

/// It stands in the place of a tool, for what a server did by itself.
const CONNECTION: &str = "(connection)";
const MAX_DETAIL_CHARS: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, ValueEnum, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    /// The call ran, or the connection was made
    Allowed,
    /// The gate or a person refused it
    Refused,
    /// The call had to wait for a person
    Waiting,
    /// The call ran, and the agent did not get its result
    Withheld,
    /// The trail cannot be believed from here on
    Damaged,
}

#[derive(Serialize)]
pub struct Event {
    /// In RFC 3339, to the microsecond.
    pub time: String,
    pub server: String,
    pub agent: String,
    pub tool: String,
    pub verdict: Verdict,
    /// The start of its arguments, its host, or the reason for its verdict.
    pub detail: String,
    pub trail: PathBuf,
    pub step: usize,
}

#[derive(Default, clap::Args)]
pub struct Filter {
    /// From this time on: RFC 3339, or an age such as 30m, 12h or 7d
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<UnixTime>,
    /// Up to this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<UnixTime>,
    /// Only servers with this in their names
    #[arg(long, value_name = "TEXT")]
    server: Option<String>,
    /// Only tools with this in their names
    #[arg(long, value_name = "TEXT")]
    tool: Option<String>,
    /// Only events with this verdict
    #[arg(long)]
    verdict: Option<Verdict>,
}

fn parse_time(text: &str) -> Result<UnixTime> {
    let age = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400)].into_iter().find_map(
        |(unit, seconds)| Some(i64::from(text.strip_suffix(unit)?.parse::<u32>().ok()?) * seconds),
    );
    age.map_or_else(
        || text.parse().ok().context("it is neither RFC 3339 nor an age such as 12h"),
        |age| Ok(UnixTime::from_seconds(pinproof_io::now().seconds() - age)),
    )
}

impl Filter {
    pub fn from_query(query: &str) -> Result<Self> {
        let mut filter = Self::default();
        for (name, value) in url::form_urlencoded::parse(query.as_bytes()) {
            match &*name {
                "since" => filter.since = Some(parse_time(&value)?),
                "until" => filter.until = Some(parse_time(&value)?),
                "server" => filter.server = Some(value.into()),
                "tool" => filter.tool = Some(value.into()),
                _ => {
                    filter.verdict =
                        Some(Verdict::from_str(&value, true).map_err(anyhow::Error::msg)?)
                }
            }
        }
        Ok(filter)
    }

    /// Damage can hide any event, so only the verdict filters it out.
    pub fn admits(&self, event: &Event) -> bool {
        let has = |text: &str, part: &Option<String>| {
            part.as_ref().is_none_or(|part| text.to_lowercase().contains(&part.to_lowercase()))
        };
        let time = event.time.parse::<UnixTime>().ok();
        let is_in_time = self.since.is_none_or(|since| time >= Some(since))
            && self.until.is_none_or(|until| time <= Some(until));
        let fits = is_in_time && has(&event.server, &self.server) && has(&event.tool, &self.tool);
        self.verdict.is_none_or(|verdict| verdict == event.verdict)
            && (fits || event.verdict == Verdict::Damaged)
    }
}

impl Event {
    /// Its time, server, agent, tool, verdict and detail, with nothing invisible.
    pub fn cells(&self) -> Vec<String> {
        let time = self
            .time
            .split_once('.')
            .map_or(self.time.clone(), |(seconds, _)| format!("{seconds}Z"));
        [&time, &self.server, &self.agent, &self.tool, &self.verdict.to_string(), &self.detail]
            .map(|text| reveal(text))
            .into()
    }
}

/// The last `limit` events that pass `filter`, oldest first.
pub fn newest(home: &Home, filter: &Filter, limit: usize) -> Result<Vec<Event>, Error> {
    let mut files = Vec::from_iter(home.trails()?.into_iter().map(|file| (modified(&file), file)));
    files.sort_by_key(|(modified, _)| std::cmp::Reverse(*modified));
    let mut found = Vec::<Event>::new();
    for (modified, file) in files {
        // A file holds nothing later than its last change, so the older ones need not be read.
        let oldest_wanted = found
            .first()
            .filter(|_| found.len() >= limit)
            .and_then(|event| event.time.parse().ok())
            .or(filter.since);
        if Some(modified) < oldest_wanted {
            break;
        }
        found.extend(events(&file).into_iter().filter(|event| filter.admits(event)));
        found.sort_by(|one, other| one.time.cmp(&other.time));
        found.drain(..found.len().saturating_sub(limit));
    }
    Ok(found)
}

/// Rounded up, since the file system's clock is coarser than the records'.
fn modified(file: &TrailFile) -> UnixTime {
    let time = file
        .path
        .metadata()
        .and_then(|file| file.modified())
        .ok()
        .and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    time.map_or_else(pinproof_io::now, |time| {
        UnixTime::from_seconds(time.as_secs().cast_signed() + 1)
    })
}

pub fn events(file: &TrailFile) -> Vec<Event> {
    let event = |step, time: &str, [agent, tool]: [&str; 2], verdict, detail: &str| Event {
        time: time.into(),
        server: file.server.clone(),
        agent: agent.into(),
        tool: tool.into(),
        verdict,
        detail: Printable::new(detail).cut(MAX_DETAIL_CHARS).to_string(),
        trail: file.path.clone(),
        step,
    };
    let damaged = |step, why: String| {
        event(
            step,
            &modified(file).to_string(),
            [""; 2],
            Verdict::Damaged,
            &format!("{}: {why}", file.path.display()),
        )
    };
    let trail = match read(file) {
        Ok(trail) => trail,
        Err(why) => return vec![damaged(0, format!("{why:#}"))],
    };
    let steps = trail.steps();
    // Several servers can have had the file in turn. Each run names its own.
    let mut server = None;
    let of_step = |(index, step): (usize, &Step)| {
        if let Some(name) = step.details.get("gate").get("name").text() {
            server = Some(name.to_owned());
        }
        let (gate, connection) =
            (step.details.get("gate"), step.details.get("gate").get("connection"));
        let (names, verdict, detail) = match (step.kind, gate.get("decision").text()) {
            (Kind::ToolStart, Some("allow")) => {
                (names(step), Verdict::Allowed, step.content.to_string())
            }
            (Kind::ToolStart, Some("flag")) => {
                (names(step), Verdict::Waiting, step.content.to_string())
            }
            (Kind::ToolStart, _) => {
                (names(step), Verdict::Refused, text(step.details.get("blocked_reason")).into())
            }
            (Kind::ToolEnd, Some("block")) => (
                step.answers.and_then(|start| steps.get(start)).map_or([""; 2], names),
                Verdict::Withheld,
                text(gate.get("reason")).into(),
            ),
            (Kind::Anchor, _) if let Some(host) = connection.get("host").text() => (
                ["", CONNECTION],
                if *connection.get("allowed") == Json::Flag(true) {
                    Verdict::Allowed
                } else {
                    Verdict::Refused
                },
                host.into(),
            ),
            _ => return None,
        };
        let event = event(index, &step.time, names, verdict, &detail);
        Some(Event { server: server.clone().unwrap_or(event.server), ..event })
    };
    let damage =
        trail.damage().map(|damage| damaged(damage.index, damage.to_string())).or_else(|| {
            let gap = crate::series::check_neighbours(&file.path, &trail).err();
            gap.map(|why| damaged(steps.len(), format!("{why:#}")))
        });
    steps.iter().enumerate().filter_map(of_step).chain(damage).collect()
}

fn text(value: &Json) -> &str {
    value.text().unwrap_or_default()
}

fn names(call: &Step) -> [&str; 2] {
    [text(call.details.get("gate").get("agent")), text(call.details.get("tool_name"))]
}

fn read(file: &TrailFile) -> Result<Trail> {
    let key = hex::decode(&file.key)
        .ok()
        .and_then(|bytes| PublicKey::from_bytes(&bytes.try_into().ok()?).ok());
    let trail = pinproof_trail::read(&file.path, None)?;
    trail.check_first_key(key.context("its key is not known")?)?;
    Ok(trail)
}
