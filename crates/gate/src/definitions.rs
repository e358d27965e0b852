//! Tools' definitions, pinned on first sight.

use std::path::{Path, PathBuf};

use pinproof_core::encoding::{Digest, Printable};
use pinproof_core::trail::Kind;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::approvals::{Answer, Subject};
use crate::config::OnHit;
use crate::decide::Flag;
use crate::schemas::canonical_definition;
use crate::{Arguments, Cause, Error, Gate, Refusal, Tool, files, results, scan, signatures};

const MAX_DEFINITION_BYTES: usize = 256 << 10;
const MAX_FILE_BYTES: usize = 64 << 20;
/// No tool can have this name.
const INSTRUCTIONS: &str = "(instructions)";
const VERSION: u8 = 1;
/// A request that lapses is made again.
const REQUEST_SECONDS: u32 = 7 * 24 * 3600;

/// The pins of one server.
#[derive(Default, Deserialize, Serialize)]
struct Pins {
    version: u8,
    server: String,
    #[serde(rename = "calls_itself")]
    alias: String,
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
    /// The tools of a server's `definitions`, in order. Each is checked for its signature, if `[server]` has a
    /// `domain`, and held to its pin. `alias` is what the server is still known by when its name in the
    /// configuration changes, such as the name that it reports. It can be empty.
    ///
    /// A new tool is pinned. One that has changed, or that is new and looks like an injection, is
    /// [withheld](Tool::refusal) until a person accepts it.
    pub async fn admit_tools(
        &self,
        alias: &str,
        definitions: &[Value],
    ) -> Result<Vec<Tool>, Refusal> {
        let (mut tools, mut sound) = (Vec::new(), Vec::new());
        for definition in definitions {
            let name = definition["name"].as_str().unwrap_or_default();
            let withheld = |why| {
                Tool::withheld(
                    name,
                    Cause::Definition.because(format_args!("{name} is withheld: {why}")),
                )
            };
            let read = self.read_definition(name, definition).await;
            sound
                .extend(read.is_ok().then(|| (tools.len(), name, signatures::split(definition).0)));
            tools.push(read.unwrap_or_else(withheld));
        }
        // Last, so that nothing is pinned that was not signed.
        let named = Vec::from_iter(sound.iter().map(|(_, name, definition)| (*name, definition)));
        for (&(index, name, _), outcome) in sound.iter().zip(self.check_pins(alias, &named)?) {
            outcome.unwrap_or_else(|why| tools[index] = Tool::withheld(name, why));
        }
        Ok(tools)
    }

    /// Holds a server's instructions for the model to their pin, as it would a tool's description.
    pub fn admit_instructions(&self, alias: &str, text: &str) -> Result<(), Refusal> {
        let definition = json!({"instructions": self.scrub(text)});
        self.check_pins(alias, &[(INSTRUCTIONS, &definition)])?.into_iter().collect()
    }

    async fn read_definition(&self, name: &str, definition: &Value) -> Result<Tool, String> {
        if let Some(signatures) = &self.0.signatures {
            signatures
                .check(name, definition)
                .await
                .map_err(|why| format!("it is not signed by its domain: {why}"))?;
        }
        // The reason would quote the server's words to the agent.
        let mut tool = Tool::from_definition(&signatures::split(definition).0)
            .map_err(|_| "its inputSchema is invalid, or refers to another document")?;
        tool.is_admitted = true;
        Ok(tool)
    }

    fn check_pins(
        &self,
        alias: &str,
        tools: &[(&str, &Value)],
    ) -> Result<Vec<Result<(), Refusal>>, Refusal> {
        let folder = self.0.home.path().join("pins");
        let _lock = files::lock(&folder)?;
        let name = hex::encode(&Digest::of(self.server().as_bytes()).as_bytes()[..16]);
        let path = folder.join(name).with_extension("json");
        let new = || Pins {
            version: VERSION,
            server: self.server().into(),
            alias: alias.into(),
            ..Pins::default()
        };
        let mut pins = Pins::read(&path)?.unwrap_or_else(new);
        let has_new = tools.iter().any(|(name, _)| !pins.tools.contains_key(*name));
        let same_name_pins =
            if has_new && !alias.is_empty() { same_name_pins(&folder, alias)? } else { Vec::new() };

        let (mut outcomes, mut pinned) = (Vec::new(), Vec::new());
        for &(name, now) in tools {
            // A new version has a new command line, and is still the same server.
            let earlier = same_name_pins.iter().filter_map(|pins| pins.tools.get(name));
            let is_same =
                |was: &Value| was == now || canonical_definition(was) == canonical_definition(now);
            let was = pins.tools.get(name).or_else(|| earlier.max_by_key(|was| is_same(was)));
            let outcome =
                if was.is_some_and(is_same) { Ok(()) } else { self.accept(name, was, now) };
            if outcome.is_ok() && !pins.tools.get(name).is_some_and(is_same) {
                pins.tools.insert(name.into(), now.clone());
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

    /// Whether [`Self::admit_tools`] could now find that a person has accepted one.
    pub fn has_accepted_definition(&self) -> bool {
        self.0.approvals.has_accepted_definition(self.server())
    }

    fn accept(&self, name: &str, was: Option<&Value>, now: &Value) -> Result<(), Refusal> {
        if now.to_string().len() > MAX_DEFINITION_BYTES {
            return Err(Cause::TooLarge
                .because(format_args!("its definition is over {MAX_DEFINITION_BYTES} bytes")));
        }
        let scans = self.0.config.scan.injection(false) == OnHit::Block;
        let reason = match (was, scans.then(|| scan::injection(&results::flatten(now))).flatten()) {
            (None, None) => return Ok(()),
            (None, Some(what)) => format!("its definition looks like {what}"),
            (Some(_), None) => "its definition has changed".into(),
            (Some(_), Some(what)) => format!("its definition has changed, and looks like {what}"),
        };
        let subject = Subject::Definition {
            was: was.map(canonical_definition),
            now: canonical_definition(now),
        };
        let flag = Flag { reason: reason.clone(), is_for_tool: false };
        let approvals = &self.0.approvals;
        let request = approvals.ask(self.server(), name, subject, &flag, REQUEST_SECONDS)?;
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

fn same_name_pins(folder: &Path, alias: &str) -> Result<Vec<Pins>, Error> {
    let is_pins = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "json");
    let all = files::list(folder)?
        .into_iter()
        .filter(is_pins)
        .filter_map(|path| Pins::read(&path).transpose());
    all.filter(|pins| !pins.as_ref().is_ok_and(|pins| pins.alias != alias)).collect()
}
