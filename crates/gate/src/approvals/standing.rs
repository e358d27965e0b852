//! "Always for this tool".

use std::fs;
use std::path::PathBuf;

use pinproof_core::encoding::Printable;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Approvals, Request, Subject};
use crate::{Error, Tool, files};

const EXTENSION: &str = "always";

/// A person's approval of every call that one agent makes of one tool, for as long as its definition stays the
/// same. Its texts are not safe to print.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub struct StandingApproval {
    /// The id of the request that it answered.
    pub id: String,
    /// The server's name.
    pub server: String,
    /// The tool's name.
    pub tool: String,
    /// The caller.
    pub agent: String,
    /// Who gave it.
    pub by: String,
    definition: Option<String>,
}

impl Approvals {
    /// Approves the request `id`, and every later call of its tool that would wait for the same reason.
    pub fn approve_always(&self, id: &str, by: &str) -> Result<Request, Error> {
        let waiting =
            self.waiting()?.into_iter().find(|request| request.id.eq_ignore_ascii_case(id.trim()));
        if let Some(request) = waiting.filter(|request| !request.allows_always) {
            return Err(Error::new(format_args!(
                "request {} can only be approved once, since {}",
                request.id, request.reason
            )));
        }
        let request = self.approve(id, by)?;
        if let Request {
            id,
            server,
            tool,
            subject: Subject::Call { agent, definition, .. },
            allows_always: true,
            ..
        } = request.clone()
        {
            let standing = StandingApproval { id, server, tool, agent, by: by.into(), definition };
            self.write_tagged(&self.standing_path(&standing), &standing)?;
        }
        Ok(request)
    }

    /// The standing approvals.
    pub fn standing(&self) -> Result<Vec<StandingApproval>, Error> {
        let _lock = files::lock(&self.folder)?;
        let paths = files::list(&self.folder)?
            .into_iter()
            .filter(|path| pinproof_io::fs::has_extension(path, EXTENSION));
        paths.filter_map(|path| self.read_standing(path).transpose()).collect()
    }

    /// Takes the standing approval `id` back.
    pub fn revoke(&self, id: &str) -> Result<StandingApproval, Error> {
        let found = self
            .standing()?
            .into_iter()
            .find(|standing| standing.id.eq_ignore_ascii_case(id.trim()));
        let standing = found.ok_or_else(|| {
            Error::new(format_args!("there is no standing approval {}", Printable::quoted(id)))
        })?;
        let path = self.standing_path(&standing);
        fs::remove_file(&path).map_err(Error::at(&path)).map(|()| standing)
    }

    /// The id of the one that covers this call.
    pub(crate) fn find_standing(
        &self,
        server: &str,
        tool: &Tool,
        agent: &str,
    ) -> Result<Option<String>, Error> {
        let definition = tool.digest.map(|digest| digest.to_string());
        let found = self.read_standing(self.standing_path_of([server, tool.name(), agent]))?;
        Ok(found.filter(|standing| standing.definition == definition).map(|standing| standing.id))
    }

    fn read_standing(&self, path: PathBuf) -> Result<Option<StandingApproval>, Error> {
        Ok(self
            .read_tagged(&path)?
            .map(|(standing, _)| standing)
            .filter(|standing| self.standing_path(standing) == path))
    }

    fn standing_path(&self, standing: &StandingApproval) -> PathBuf {
        self.standing_path_of([&standing.server, &standing.tool, &standing.agent])
    }

    fn standing_path_of(&self, names: [&str; 3]) -> PathBuf {
        let name = blake3::keyed_hash(&self.name_key, json!(names).to_string().as_bytes());
        self.folder.join(format!("{name}.{EXTENSION}"))
    }
}
