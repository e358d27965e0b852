use pinproof_core::agent::{Allowance, CLOCK_SKEW, Fact, Request};
use pinproof_tower::{Agent, now};

use crate::{Cause, Config, Refusal};

/// Who asks for a call.
#[derive(Clone, Debug)]
pub struct Caller(Identity);

#[derive(Clone, Debug)]
enum Identity {
    Local(String),
    Authenticated(Agent),
}

/// Its capabilities and constraints then bound its calls.
impl From<Agent> for Caller {
    fn from(agent: Agent) -> Self {
        Self(Identity::Authenticated(agent))
    }
}

impl Caller {
    /// The process that started the gate, which needs no credential.
    pub fn local(name: impl Into<String>) -> Self {
        Self(Identity::Local(name.into()))
    }

    pub(crate) fn id(&self) -> &str {
        match &self.0 {
            Identity::Local(name) => name,
            Identity::Authenticated(agent) => agent.id(),
        }
    }

    pub(crate) fn agent(&self) -> Option<&Agent> {
        if let Identity::Authenticated(agent) = &self.0 { Some(agent) } else { None }
    }

    /// Its credential can have been revoked while a call waited.
    pub(crate) async fn confirm(&self) -> Result<(), Refusal> {
        let Some(agent) = self.agent() else { return Ok(()) };
        agent.confirm(now()).await.map_err(|why| match why.status().is_server_error() {
            // The reason can name the gate's own files and network.
            true => Cause::Unavailable.because("the credential could not be checked again"),
            false => Cause::Caller.because(why),
        })
    }

    pub(crate) fn check_capability(&self, config: &Config, tool: &str) -> Result<(), Refusal> {
        let Some(agent) = self.agent() else { return Ok(()) };
        let named = config.tools.get(tool).and_then(|rules| rules.capability.clone());
        let needed = named.unwrap_or_else(|| format!("execute:{}", tool.to_ascii_lowercase()));
        match agent.may(&needed) {
            true => Ok(()),
            false => Err(Cause::Caller.because(format_args!("it needs the capability {needed}"))),
        }
    }

    /// The guard has applied the constraints on address and rate. Only the call shows its hosts and its data.
    pub(crate) fn check_constraints<'a>(
        &self,
        config: &Config,
        tool: &str,
        hosts: impl Iterator<Item = Option<&'a str>>,
    ) -> Result<(), Refusal> {
        let Some(credential) = self.agent().map(Agent::credential) else { return Ok(()) };
        let mut request = Request::at(now());
        // It was valid when it was shown, and a turn can have taken long.
        if request.time.seconds() > credential.expires().seconds().saturating_add(CLOCK_SKEW) {
            return Err(Cause::Caller.because("the credential has expired"));
        }
        let named = config.tools.get(tool).and_then(|rules| rules.classification.as_ref());
        let classification =
            named.or(config.classification.as_ref()).and_then(|name| name.parse().ok());
        request.classification = classification.map_or(Fact::Unknown, Fact::Is);
        request.address = Fact::None;
        let domains = hosts
            .map(|host| host.and_then(|host| host.parse().ok()).map_or(Fact::Unknown, Fact::Is));
        for domain in domains.chain([Fact::None]) {
            request.domain = domain;
            let permitted = credential.constraints().permit(&request, &mut Allowance::default());
            permitted.map_err(|denial| Cause::Caller.because(denial))?;
        }
        Ok(())
    }
}
