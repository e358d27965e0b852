use std::fmt;
use std::sync::Arc;

use pinproof_core::UnixTime;
use pinproof_core::agent::{Capability, Domain, Verified};
use pinproof_discovery::Verifier;

use crate::Refusal;

/// An agent that a guard has let in. Handlers find it among the request's extensions.
#[derive(Clone)]
pub struct Agent(Arc<Admitted>);

struct Admitted {
    credential: Verified,
    capabilities: Vec<Capability>,
    token: String,
    verifier: Arc<Verifier>,
}

/// It leaves the token out.
impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Agent").field(self.credential()).field(&self.capabilities()).finish()
    }
}

impl Agent {
    /// `granted` is all that the service lets this issuer's agents do, if it sets a limit.
    pub(crate) fn new(
        credential: Verified,
        granted: Option<&[Capability]>,
        token: &str,
        verifier: Arc<Verifier>,
    ) -> Self {
        let claimed = credential.capabilities();
        let mut capabilities = claimed.to_vec();
        if let Some(granted) = granted {
            // Either side can hold the wider one, as `read:*` is to `read:db`.
            capabilities.retain(|claim| granted.iter().any(|grant| grant.covers(claim)));
            let narrower =
                granted.iter().filter(|grant| credential.may(grant) && !claimed.contains(grant));
            capabilities.extend(narrower.cloned());
        }
        Self(Arc::new(Admitted { credential, capabilities, token: token.into(), verifier }))
    }

    /// Its URN.
    pub fn id(&self) -> &str {
        self.credential().agent_id()
    }

    /// The domain that vouches for it.
    pub fn issuer(&self) -> &Domain {
        self.credential().issuer()
    }

    /// What both its credential and this service's [grant](crate::Rules::grant) to its issuer allow.
    pub fn capabilities(&self) -> &[Capability] {
        &self.0.capabilities
    }

    /// Whether one of those covers `needed`. Text that is no capability is covered by none.
    pub fn may(&self, needed: &str) -> bool {
        needed.parse().is_ok_and(|needed| self.check([&needed]).is_ok())
    }

    /// What its issuer says of it. Ask [`Self::may`] what it may do here, and not this.
    pub fn credential(&self) -> &Verified {
        &self.0.credential
    }

    /// Fails if its credential has expired or been revoked since it came in. Ask after a long wait. It does not
    /// count as a request, against the rate or as a replay.
    pub async fn confirm(&self, now: UnixTime) -> Result<(), Refusal> {
        let Admitted { credential, token, verifier, .. } = &*self.0;
        verifier.verify_again(token, credential, now).await?;
        Ok(())
    }

    pub(crate) fn check<'a>(
        &self,
        needed: impl IntoIterator<Item = &'a Capability>,
    ) -> Result<(), Refusal> {
        let lacks =
            |needed: &&Capability| !self.capabilities().iter().any(|own| own.covers(needed));
        match needed.into_iter().find(lacks) {
            Some(needed) => Err(Refusal::forbidden(
                "CAPABILITY_MISSING",
                format!("this needs the capability {needed}"),
            )),
            None => Ok(()),
        }
    }
}

/// On a public route, or with no guard in front, it answers 401.
#[cfg(feature = "axum")]
impl<S: Sync> axum::extract::FromRequestParts<S> for Agent {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut http::request::Parts, _: &S) -> Result<Self, Refusal> {
        parts.extensions.get().cloned().ok_or_else(Refusal::no_credential)
    }
}
