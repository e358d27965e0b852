//! Tools' definitions, pinned on first sight.

use std::path::{Path, PathBuf};

use pinproof_core::encoding::{Digest, Printable};
use pinproof_core::trail::Kind;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::approvals::{Answer, Subject};
use crate::config::OnHit;
use crate::{Arguments, Cause, Error, Gate, Refusal, files, results, scan};

const MAX_DEFINITION_BYTES: usize = 256 << 10;
const MAX_FILE_BYTES: usize = 64 << 20;
const VERSION: u8 = 1;
/// A request that lapses is made again.
const REQUEST_SECONDS: u32 = 7 * 24 * 3600;

/// The pins of one server.
#[derive(Default, Deserialize, Serialize)]
struct Pins {
    version: u8,
    server: String,
    #[serde(rename = "calls_itself")]
    reported_name: String,
    tools: Arguments,
}

impl Pins {
    fn read(path: &Path) -> Result<Option<Self>, Error> {
        let parse = |bytes: Vec<u8>| match serde_json::from_slice(&bytes) {
            Ok(pins @ Self { version: VERSION, .. }) => Ok(pins),
            Ok(_) => Err(Error::at(path)("a later version wrote it")),
            Err(error) => Err(Error::at(path)(error)),
        };
        files::read(path, MAX_FILE_BYTES)?.map(parse).transpose()
    }
}

impl Gate {
    /// Holds each of a server's tools, given by name, to its pin. `reported_name` is the name that the server reports,
    /// by which it is known under a new name, or else empty.
    ///
    /// A new tool is pinned. One that has changed, or that is new and looks like an injection, is refused
    /// until a person accepts it.
    pub fn check_definitions(
        &self,
        reported_name: &str,
        tools: &[(&str, &Value)],
    ) -> Result<Vec<Result<(), Refusal>>, Refusal> {
        let folder = self.0.home.path().join("pins");
        let _lock = files::lock(&folder)?;
        let name = hex::encode(&Digest::of(self.server().as_bytes()).as_bytes()[..16]);
        let path = folder.join(name).with_extension("json");
        let new = || Pins {
            version: VERSION,
            server: self.server().into(),
            reported_name: reported_name.into(),
            ..Pins::default()
        };
        let mut pins = Pins::read(&path)?.unwrap_or_else(new);
        let has_new = tools.iter().any(|(name, _)| !pins.tools.contains_key(*name));
        let same_name_pins = if has_new && !reported_name.is_empty() {
            same_name_pins(&folder, reported_name)?
        } else {
            Vec::new()
        };

        let (mut outcomes, mut pinned) = (Vec::new(), Vec::new());
        for &(name, now) in tools {
            // A new version has a new command line, and is still the same server.
            let earlier = same_name_pins.iter().filter_map(|pins| pins.tools.get(name));
            let was = pins.tools.get(name).or_else(|| earlier.max_by_key(|&was| was == now));
            let outcome = if was == Some(now) { Ok(()) } else { self.accept(name, was, now) };
            if outcome.is_ok() && pins.tools.insert(name.into(), now.clone()).as_ref() != Some(now)
            {
                pinned.push(format!("{name} as {}", Digest::of(now.to_string().as_bytes())));
            }
            outcomes.push(outcome);
        }
        if !pinned.is_empty() {
            let file = serde_json::to_vec_pretty(&pins).map_err(Error::new)?;
            if file.len() > MAX_FILE_BYTES {
                return Err(Cause::TooLarge
                    .because(format_args!("the pins would be over {MAX_FILE_BYTES} bytes")));
            }
            self.note(&format!("pinned {}", pinned.join(", ")))?;
            files::replace(&path, &file)?;
        }
        Ok(outcomes)
    }

    /// Whether [`Self::check_definitions`] could now find that a person has accepted one.
    pub fn has_accepted_definition(&self) -> bool {
        self.0.approvals.has_accepted_definition(self.server())
    }

    fn accept(&self, name: &str, was: Option<&Value>, now: &Value) -> Result<(), Refusal> {
        if now.to_string().len() > MAX_DEFINITION_BYTES {
            return Err(Cause::TooLarge
                .because(format_args!("its definition is over {MAX_DEFINITION_BYTES} bytes")));
        }
        let scans = self.0.config.scan.injection == OnHit::Block;
        let reason = match (was, scans.then(|| scan::injection(&results::flatten(now))).flatten()) {
            (None, None) => return Ok(()),
            (None, Some(what)) => format!("its definition looks like {what}"),
            (Some(_), None) => "its definition has changed".into(),
            (Some(_), Some(what)) => format!("its definition has changed, and looks like {what}"),
        };
        let subject = Subject::Definition { was: was.cloned(), now: now.clone() };
        let approvals = &self.0.approvals;
        let request = approvals.ask(self.server(), name, subject, &reason, REQUEST_SECONDS)?;
        // A refusal is left in place, so that the person is not asked again.
        let state = match request.decision.as_ref().map(|decision| decision.is_approved) {
            Some(true) if let Answer::Decided(decided) = approvals.claim(&request)? => {
                return self
                    .state()
                    .journal
                    .write(Kind::HumanApproval, decided.record(), None)
                    .map(drop);
            }
            Some(false) => format!("a person refused request {}", request.id),
            _ => format!("it waits for a person as request {}", request.id),
        };
        Err(Cause::Definition.because(format_args!(
            "{} is withheld: {reason}, and {state}",
            Printable::quoted(name)
        )))
    }
}

fn same_name_pins(folder: &Path, reported_name: &str) -> Result<Vec<Pins>, Error> {
    let is_pins = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "json");
    let all = files::list(folder)?
        .into_iter()
        .filter(is_pins)
        .filter_map(|path| Pins::read(&path).transpose());
    all.filter(|pins| !pins.as_ref().is_ok_and(|pins| pins.reported_name != reported_name))
        .collect()
}
