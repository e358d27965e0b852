//! Step 10: the delegation chain, link by link.

use super::{ChainFault, Rejection, Verification, Warning, granted};
use crate::agent::credential::Attestation;
use crate::agent::{Agent, Discovery, Link, Role};

impl Verification<'_> {
    pub(super) fn check_chain(
        &mut self,
        issuer: &Discovery,
        agent: &Agent,
        warnings: &mut Vec<Warning>,
    ) -> Result<Vec<Link>, Rejection> {
        let chain = self.credential.chain().map_err(ChainFault::Malformed)?;
        let makers = &self.policy.makers;
        if !makers.is_empty() && chain.first().is_none_or(|first| !makers.contains(&first.domain)) {
            return Err(ChainFault::MakerRequired.into());
        }
        let Some(maker) = chain.first() else { return Ok(chain) };
        // Before anything is fetched, so that a token cannot send the verifier to many hosts.
        check_depth(&chain, issuer)?;
        if chain.iter().enumerate().any(|(index, link)| (index == 0) != (link.role == Role::Maker))
        {
            return Err(ChainFault::Roles.into());
        }
        check_type(agent, maker)?;
        let domains = chain.iter().map(|link| &link.domain);
        let unfetched: Vec<_> =
            domains.filter(|domain| !self.evidence.contains_key(domain)).cloned().collect();
        if !unfetched.is_empty() {
            return Err(Rejection::NotFetched(unfetched));
        }
        for (index, link) in chain.iter().enumerate() {
            check_depth(
                &chain,
                &self.documents(&link.domain).map_err(attester_error(index, link))?.discovery,
            )?;
        }
        for index in 0..chain.len() {
            self.check_link(&chain, index, issuer, warnings)?;
        }
        Ok(chain)
    }

    fn check_link(
        &mut self,
        chain: &[Link],
        index: usize,
        issuer: &Discovery,
        warnings: &mut Vec<Warning>,
    ) -> Result<(), Rejection> {
        let (link, credential) = (&chain[index], self.credential);
        let (capabilities, attester_error) =
            (&credential.capabilities, attester_error(index, link));
        if let Some(at) = link.expires.filter(|&at| at < self.now) {
            return Err(ChainFault::Expired { link: index + 1, at }.into());
        }
        let allows_legacy = self.policy.allows_legacy_links;
        let attester = self.look_up(&link.domain).map_err(&attester_error)?;
        let key = attester.key(&link.kid).map_err(&attester_error)?;

        let Attestation { current, legacy } =
            &credential.attestations(chain, issuer.entity())[index];
        if !current.is_signed_by(&key.key) {
            match (
                legacy.as_ref().is_some_and(|legacy| legacy.is_signed_by(&key.key)),
                allows_legacy,
            ) {
                (true, true) => warnings.push(Warning::LegacyLink(index + 1)),
                (true, false) => return Err(ChainFault::Legacy { link: index + 1 }.into()),
                (false, _) => return Err(ChainFault::Signature { link: index + 1 }.into()),
            }
        }
        attester.check_revocations(None, Some(&link.agent_id), key).map_err(&attester_error)?;
        let agent = attester.agent(&link.agent_id).map_err(&attester_error)?;
        granted(agent, capabilities).map_err(&attester_error)?;
        // An attester is held to the pins that it has. It gets some only if the verifier relies on it.
        let pin = attester.check_pin(key).map_err(&attester_error)?;
        if index == 0 && !self.policy.makers.is_empty() && link.domain != *issuer.entity() {
            self.maker = Some((link.domain.clone(), pin));
        }
        if index > 0 { check_type(agent, &chain[0]) } else { Ok(()) }
    }
}

fn attester_error(index: usize, link: &Link) -> impl Fn(Rejection) -> Rejection {
    move |cause| {
        ChainFault::Attester { link: index + 1, domain: link.domain.clone(), cause: cause.into() }
            .into()
    }
}

fn check_depth(chain: &[Link], party: &Discovery) -> Result<(), Rejection> {
    let (links, limit) = (chain.len(), party.max_delegation_depth());
    if links > limit {
        Err(Rejection::ChainTooDeep { links, domain: party.entity().clone(), limit })
    } else {
        Ok(())
    }
}

fn check_type(agent: &Agent, maker: &Link) -> Result<(), Rejection> {
    match &agent.agent_type {
        Some(declared) if *declared != maker.agent_id => {
            Err(ChainFault::OtherType(declared.clone()).into())
        }
        _ => Ok(()),
    }
}
