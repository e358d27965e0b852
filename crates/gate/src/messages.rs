//! What passes between a gate's server and the world, apart from calls and their results.

use pinproof_core::trail::Kind;
use pinproof_intent::secrets::holds_key;
use serde_json::{Value, json};

use crate::results::Screened;
use crate::{Cause, Enforcement, Gate, Refusal, names};

#[doc(hidden)]
impl Gate {
    /// Records what holds the server. `limits` is an object, whose members the record gets.
    pub fn declare_limits(&self, mut limits: Value) -> Result<(), Refusal> {
        let config = &self.0.config;
        let patterns = Vec::from_iter(config.allow.0.iter().map(names::Pattern::as_str));
        limits["tools"] = if config.goes_by_annotations {
            "by their annotations".into()
        } else {
            json!(patterns)
        };
        let (note, word) = match self.0.enforcement {
            Some(Enforcement::Confined) => {
                ("the kernel confines the server", Enforcement::Confined)
            }
            Some(Enforcement::Remote) => {
                ("the server is remote, and cannot be confined", Enforcement::Remote)
            }
            _ => ("the server is not confined", Enforcement::Unconfined),
        };
        let gate = json!({"server": word.to_string(), "name": self.server(), "limits": limits});
        self.state().journal.declare_limits(json!({"note": note, "gate": gate}))
    }

    /// Records a connection of the server's before it is made, or with the reason why it is refused.
    pub fn record_connection(&self, host: &str, denial: Option<&str>) -> Result<(), Refusal> {
        let note = match denial {
            None => format!("the server connects to {host}"),
            Some(why) => format!("refused the server a connection to {host}, since {why}"),
        };
        // The server chooses a name that is refused, and can spell a secret with it.
        let host = if denial.is_some() { self.scrub(host) } else { host.into() };
        let gate =
            json!({"connection": {"host": host, "allowed": denial.is_none(), "reason": denial}});
        self.state()
            .journal
            .write(Kind::Anchor, json!({"note": note, "gate": gate}), None)
            .map(drop)
    }

    /// Checks and records what a server asks of its client, or gives it outside a call. It is redacted in place.
    pub fn admit_message(&self, method: &str, content: &mut Value) -> Result<(), Refusal> {
        let method = String::from_iter(method.chars().take(128));
        match self.check_incoming(&method, content) {
            Ok(Screened { text, mut annotations }) => {
                annotations["message"] = text.into();
                let payload = json!({"note": format!("passed on the server's {method}"), "gate": annotations});
                self.state().journal.write(Kind::Anchor, payload, None).map(drop)
            }
            Err(why) => self.note(&format!("refused the server's {method}: {why}")).and(Err(why)),
        }
    }

    /// As [`Self::admit_message`], with no record, for what is not meant for the model.
    pub fn screen_message(&self, method: &str, content: &mut Value) -> Result<(), Refusal> {
        self.check_incoming(method, content).map(drop)
    }

    fn check_incoming(&self, method: &str, content: &mut Value) -> Result<Screened, Refusal> {
        let screened =
            self.check_method(method).and_then(|()| self.screen(content, self.0.enforcement))?;
        let may_hold_key = !self.0.config.scan.secrets() && self.0.denies_secret_access;
        match may_hold_key && holds_key(&screened.text) {
            true => Err(Cause::Intent
                .because("it holds a key or a token, and secret_access is not declared")),
            false => Ok(screened),
        }
    }

    /// Checks what the client gives a server outside a call's arguments.
    pub fn check_outgoing(&self, method: &str, content: &Value) -> Result<(), Refusal> {
        let checked = self.check_method(method).and_then(|()| {
            self.check_secrets(content, self.0.enforcement, "the server does not get it")
        });
        checked.or_else(|why| {
            self.note(&format!("refused the client's part in {method}: {why}")).and(Err(why))
        })
    }

    /// Refuses a method that is in `block`.
    pub fn check_method(&self, method: &str) -> Result<(), Refusal> {
        match self.0.config.blocks(method) {
            true => Err(Cause::NotAllowed.because(format_args!("{method} is blocked"))),
            false => Ok(()),
        }
    }
}
