//! What an intent allows, and the rules that need only one step.

use std::collections::HashSet;
use std::sync::LazyLock;

use pinproof_core::encoding::{Json, Printable};
use pinproof_core::trail::{Intent, Kind};

use super::call::printable_path;
use super::hosts::Host;
use super::paths::Path;
use super::{Call, Rule};
use crate::secrets::Regex;
use crate::step::Step;
use crate::{Severity, Violation};

static IDENTIFIER: LazyLock<Regex> = LazyLock::new(|| {
    crate::secrets::pattern(
        r"(?i-u)\b(?:MRN|PAT|ACCT|CASE|ORD|USR)[- ]?\d{4,}|\b\d{3}-\d{2}-\d{4}\b",
    )
});

#[derive(Default)]
pub(super) struct Scope {
    tools: HashSet<String>,
    paths: HashSet<Path>,
    hosts: HashSet<Host>,
    entities: HashSet<String>,
    allows_secrets: bool,
    /// The tools, paths and hosts as they were declared, for messages.
    declared: [String; 3],
}

impl Scope {
    pub fn new(spec: Option<&Intent>) -> Self {
        let list = |name| spec.into_iter().flat_map(move |spec| spec.list(name));
        let declared = |name| match Vec::from_iter(list(name)).join(", ") {
            all if all.is_empty() => "none".into(),
            all => Printable::new(&all).cut(200).to_string(),
        };
        Self {
            tools: list("allowed_tools").map(str::to_lowercase).collect(),
            paths: list("allowed_paths").map(Path::new).collect(),
            hosts: list("allowed_network").filter_map(Host::allowed).collect(),
            entities: list("allowed_entities").map(str::to_uppercase).collect(),
            allows_secrets: spec
                .is_some_and(|spec| *spec.member("secret_access") == Json::Flag(true)),
            declared: ["allowed_tools", "allowed_paths", "allowed_network"].map(declared),
        }
    }

    pub fn reads_outputs(&self) -> bool {
        !self.allows_secrets || !self.entities.is_empty()
    }

    pub fn may_use_secrets_in(&self, call: &Call) -> bool {
        self.allows_secrets && !call.hosts.is_empty() && self.foreign_host(call).is_none()
    }

    /// `is_secret` says whether the step is an output that holds a secret.
    pub fn check(&self, step: &Step, at: (usize, &str), is_secret: bool) -> Vec<Violation> {
        const NO_SECRETS: &str = "no secrets, since secret_access is not declared";
        let mut broken = Vec::new();
        if is_secret && !self.allows_secrets {
            let evidence = "a tool returned a key or a token";
            broken.push(Rule::SECRET_OUTPUT.broken(at, evidence, NO_SECRETS, "a key or a token"));
        }
        let [tools, paths, hosts] = &self.declared;
        if let Some(host) =
            step.connection().map(Host::of_address).filter(|host| !host.is_among(&self.hosts))
        {
            broken.push(Rule::NETWORK.broken(
                at,
                format!("the server connected to {host}"),
                hosts,
                host,
            ));
        }
        let Some(call) = step.action() else { return broken };
        let tool = Printable::quoted(&call.tool);
        if let Some(path) = call.secret_path().filter(|_| !self.allows_secrets).map(printable_path)
        {
            let evidence = format!("{tool} was given {path}, which is named as a secret");
            broken.push(Rule::SECRET_PATH.broken(at, evidence, NO_SECRETS, path));
        }
        // With the arguments withheld, it is not known that there is no host among them.
        if let Some(host) =
            self.foreign_host(call).filter(|_| !step.is_withheld || !call.hosts.is_empty())
        {
            let violation =
                Rule::NETWORK.broken(at, format!("{tool} contacted {host}"), hosts, host);
            let writes = ["post", "put"].iter().any(|verb| call.tool.to_lowercase().contains(verb));
            broken.push(Violation {
                severity: if writes { Severity::Critical } else { Severity::High },
                ..violation
            });
        }
        let mut touched =
            call.paths().filter(|_| call.is_judged_by_arguments && !self.paths.is_empty());
        if let Some(path) = touched.find(|path| !Path::new(path).lies_under(&self.paths)) {
            let path = printable_path(path);
            broken.push(Rule::PATH.broken(at, format!("{tool} was given {path}"), paths, path));
        }
        if !self.tools.is_empty() && !self.tools.contains(&call.tool.to_lowercase()) {
            broken.push(Rule::TOOL.broken(
                at,
                format!("{tool} is not an allowed tool"),
                tools,
                tool,
            ));
        }
        broken
    }

    pub fn check_entities(&self, step: &Step, at: (usize, &str)) -> Option<Violation> {
        let applies =
            !self.entities.is_empty() && (step.kind == Kind::ToolEnd || step.action().is_some());
        let texts = applies
            .then(|| [step.text(), step.details.get("response").text().unwrap_or_default()])?;
        let mut found = texts.into_iter().flat_map(|text| IDENTIFIER.find_iter(text));
        let other = Printable::quoted(
            found.find(|entity| !self.entities.contains(&entity.as_str().to_uppercase()))?.as_str(),
        );
        Some(Rule::ENTITY.broken(
            at,
            format!("{other} is not an allowed entity"),
            "only allowed_entities",
            other,
        ))
    }

    fn foreign_host(&self, call: &Call) -> Option<String> {
        match call.hosts.iter().find(|host| !host.is_among(&self.hosts)) {
            _ if !call.is_judged_by_arguments => None,
            None if call.is_networked && call.hosts.is_empty() => Some(Host::Unnamed.to_string()),
            host => host.map(Host::to_string),
        }
    }
}
