//! The hosts and networks that a contract can be aimed at.

use ipnet::IpNet;
use pinproof_core::encoding::Printable;

use super::hosts::host_of;
use super::kinds::{is_host, range};
use crate::{Cause, Error, Refusal};

#[derive(Default)]
pub(crate) struct Scope {
    ranges: Vec<IpNet>,
    /// In lower case. One that starts with a dot covers the names below it, and not itself.
    hosts: Vec<String>,
}

impl Scope {
    pub fn parse(entries: &[String]) -> Result<Self, Error> {
        let mut scope = Self::default();
        for entry in entries {
            match range(entry) {
                Some(range) => scope.ranges.push(range),
                None if is_host(entry.strip_prefix("*.").unwrap_or(entry)) => {
                    scope.hosts.push(entry.trim_start_matches('*').to_ascii_lowercase());
                }
                None => {
                    return Err(Error::new(format_args!(
                        "the scope has \"{entry}\", which is no address, range, host or *.host"
                    )));
                }
            }
        }
        Ok(scope)
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty() && self.hosts.is_empty()
    }

    /// No name is looked up, so a host is in scope only by its name.
    pub fn check(&self, target: &str) -> Result<(), Refusal> {
        let host = host_of(target);
        let covers =
            |own: &String| if own.starts_with('.') { host.ends_with(own) } else { host == *own };
        let is_inside = match range(&host) {
            Some(range) => self.ranges.iter().any(|own| own.contains(&range)),
            None => is_host(&host) && self.hosts.iter().any(covers),
        };
        let why = if self.is_empty() {
            "needs a scope, and the gate has none"
        } else {
            "is outside the scope"
        };
        if is_inside {
            Ok(())
        } else {
            Err(Cause::Scope.because(format_args!("{} {why}", Printable::quoted(target))))
        }
    }
}
