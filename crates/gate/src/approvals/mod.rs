//! Requests that wait for a person. They are files in the [`Home`], so they outlast a gate.
//!
//! A request's file is named by a hash of what it asks, so the same call finds it again. It is
//! authenticated by the home's secret, so that writing the file approves nothing.

mod request;
mod standing;

use std::fs;
use std::path::{Path, PathBuf};

use pinproof_core::encoding::Printable;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

pub(crate) use self::request::Answer;
use self::request::{Decided, Decision};
pub use self::request::{Request, Subject};
pub use self::standing::StandingApproval;
use crate::decide::Flag;
use crate::{Cause, Error, Home, Refusal, files};

/// For one caller of one server.
const MAX_WAITING: usize = 100;
const MAX_FILE_BYTES: usize = 4 << 20;

/// The requests of all the gates that share a home.
#[derive(Clone)]
pub struct Approvals {
    folder: PathBuf,
    name_key: [u8; 32],
    tag_key: [u8; 32],
}

fn now() -> i64 {
    pinproof_io::now().seconds()
}

impl Approvals {
    /// Those in `home`.
    pub fn of(home: &Home) -> Self {
        Self {
            folder: home.path().join("approvals"),
            name_key: home.derive("pinproof gate 1 request name"),
            tag_key: home.derive("pinproof gate 1 request tag"),
        }
    }

    /// The requests that nobody has decided, oldest first.
    pub fn waiting(&self) -> Result<Vec<Request>, Error> {
        let _lock = files::lock(&self.folder)?;
        Ok(self.sweep()?.into_iter().filter(|request| request.decision.is_none()).collect())
    }

    /// Approves the request `id`, in the name of `by`.
    pub fn approve(&self, id: &str, by: &str) -> Result<Request, Error> {
        self.decide(id, Decision { is_approved: true, by: by.into(), at: now() })
    }

    /// Refuses it.
    pub fn deny(&self, id: &str, by: &str) -> Result<Request, Error> {
        self.decide(id, Decision { is_approved: false, by: by.into(), at: now() })
    }

    fn decide(&self, id: &str, decision: Decision) -> Result<Request, Error> {
        let _lock = files::lock(&self.folder)?;
        // A refused definition stays withheld for days, so that refusal can be reversed.
        let is_open = |request: &Request| {
            request
                .decision
                .as_ref()
                .is_none_or(|was| !was.is_approved && request.agent().is_none())
        };
        let found = self
            .sweep()?
            .into_iter()
            .filter(is_open)
            .find(|request| request.id.eq_ignore_ascii_case(id.trim()));
        let id = Printable::quoted(id);
        let unknown = || {
            Error::new(format_args!(
                "no request {id} waits: it was decided, has lapsed, or is in another home"
            ))
        };
        let request = Request { decision: Some(decision), ..found.ok_or_else(unknown)? };
        self.write(&request).map(|()| request)
    }

    /// The request for `subject` that is there already, or else a new one.
    pub(crate) fn ask(
        &self,
        server: &str,
        tool: &str,
        subject: Subject,
        flag: &Flag,
        seconds: u32,
    ) -> Result<Request, Refusal> {
        let request = Request {
            id: hex::encode(*pinproof_io::random::<6>().map_err(Error::new)?),
            server: server.into(),
            tool: tool.into(),
            subject,
            reason: flag.reason.clone(),
            allows_always: flag.is_for_tool,
            asked_at: now(),
            // Rounded up, since part of the current second has passed.
            expires_at: now() + i64::from(seconds) + 1,
            decision: None,
        };
        let _lock = files::lock(&self.folder)?;
        if let Some((found, _)) =
            self.read(&self.path(&request))?.filter(|(found, _)| !found.is_past_grace(now()))
        {
            return Ok(found);
        }
        let mut same_caller = self.sweep()?;
        same_caller.retain(|other| other.server == server && other.agent() == request.agent());
        if request.agent().is_none() {
            // Only a tool's newest definition is asked about.
            for path in
                same_caller.iter().filter(|other| other.tool == tool).map(|other| self.path(other))
            {
                fs::remove_file(&path).map_err(Error::at(&path))?;
            }
        } else if same_caller.len() >= MAX_WAITING {
            return Err(Cause::Budget
                .because(format_args!("{MAX_WAITING} of its calls wait for a person already")));
        }
        self.write(&request)?;
        Ok(request)
    }

    /// Whether `asked` is still to be decided, in time.
    pub fn is_open(&self, asked: &Request) -> Result<bool, Error> {
        let _lock = files::lock(&self.folder)?;
        Ok(self
            .find(asked)?
            .is_some_and(|(request, _)| request.decision.is_none() && !request.has_expired(now())))
    }

    fn find(&self, asked: &Request) -> Result<Option<(Request, String)>, Error> {
        let found = self.read(&self.path(asked))?;
        Ok(found.filter(|(request, _)| request.id == asked.id && !request.is_past_grace(now())))
    }

    /// Takes the answer to `asked`. It is spent on the disk before it is handed out, so a crash can lose an
    /// approval that was about to be used, and can never use one twice.
    pub(crate) fn claim(&self, asked: &Request) -> Result<Answer, Error> {
        let (_lock, path) = (files::lock(&self.folder)?, self.path(asked));
        Ok(match self.find(asked)? {
            None if asked.has_expired(now()) => Answer::TimedOut,
            None => Answer::Gone,
            Some((request, tag)) => match request.decision.clone() {
                None if request.has_expired(now()) => {
                    fs::remove_file(&path).map_err(Error::at(&path))?;
                    Answer::TimedOut
                }
                None => Answer::Waiting,
                Some(decision) => {
                    files::replace(&self.spent(&request), b"")?;
                    fs::remove_file(&path).map_err(Error::at(&path))?;
                    Answer::Decided(Decided { request, decision, tag }.into())
                }
            },
        })
    }

    pub(crate) fn has_accepted_definition(&self, server: &str) -> bool {
        let is_accepted = |(request, _): (Request, _)| {
            let is_approved =
                request.decision.as_ref().is_some_and(|decision| decision.is_approved);
            is_approved && request.server == server && request.agent().is_none()
        };
        files::list(&self.folder)
            .unwrap_or_default()
            .iter()
            .filter_map(|path| self.read(path).ok()?)
            .any(is_accepted)
    }

    /// Deletes the files of expired requests, and returns the live requests.
    fn sweep(&self) -> Result<Vec<Request>, Error> {
        let mut live = Vec::new();
        for path in files::list(&self.folder)? {
            let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
            let is_past_grace = match name.split_once('.') {
                Some((_, "request")) => {
                    let request = self
                        .read(&path)?
                        .map(|(request, _)| request)
                        .filter(|request| !request.is_past_grace(now()));
                    live.extend(request.clone().filter(|request| !request.has_expired(now())));
                    request.is_none()
                }
                Some((expiry, _)) => {
                    expiry.parse().is_ok_and(|expiry: i64| expiry < now() - 24 * 3600)
                }
                None => false,
            };
            if is_past_grace {
                fs::remove_file(&path).map_err(Error::at(&path))?;
            }
        }
        live.sort_by_key(|request| request.asked_at);
        Ok(live)
    }

    fn path(&self, request: &Request) -> PathBuf {
        let mut asked = json!([request.server, request.tool, request.subject]);
        asked.sort_all_objects();
        let name = blake3::keyed_hash(&self.name_key, asked.to_string().as_bytes());
        self.folder.join(format!("{name}.request"))
    }

    /// It stays until well after the request has lapsed, in case the request's file comes back.
    fn spent(&self, request: &Request) -> PathBuf {
        self.folder.join(format!("{}.{}.spent", request.expires_at, request.id))
    }

    fn write(&self, request: &Request) -> Result<(), Error> {
        self.write_tagged(&self.path(request), request)
    }

    /// A file is a line with its tag, and then its content.
    fn write_tagged(&self, path: &Path, content: &impl Serialize) -> Result<(), Error> {
        let body = json!(content).to_string();
        let tag = blake3::keyed_hash(&self.tag_key, body.as_bytes());
        files::replace(path, format!("{tag}\n{body}").as_bytes())
    }

    /// The content and the tag of a file, unless it is forged.
    fn read_tagged<T: DeserializeOwned>(&self, path: &Path) -> Result<Option<(T, String)>, Error> {
        let open = |file: &[u8]| {
            let (tag, body) = str::from_utf8(file).ok()?.split_once('\n')?;
            // These compare in constant time.
            let is_ours = blake3::Hash::from_hex(tag).ok()?
                == blake3::keyed_hash(&self.tag_key, body.as_bytes());
            Some((is_ours.then(|| serde_json::from_str(body).ok())??, tag.to_owned()))
        };
        Ok(files::read(path, MAX_FILE_BYTES)?.as_deref().and_then(open))
    }

    /// A file that is forged, moved or spent counts as none.
    fn read(&self, path: &Path) -> Result<Option<(Request, String)>, Error> {
        let found = self.read_tagged(path)?;
        let Some(found) = found.filter(|(request, _)| self.path(request) == path) else {
            return Ok(None);
        };
        let spent = self.spent(&found.0);
        Ok((!spent.try_exists().map_err(Error::at(&spent))?).then_some(found))
    }
}
