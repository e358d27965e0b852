//! nginx asks again about a request after each internal redirect. That is neither a replay nor a second request
//! against the agent's rate, so the requests that were let in lately are remembered by the proxy's id for them.

use std::collections::{HashMap, VecDeque};
use std::net::IpAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use pinproof_core::encoding::Digest;
use pinproof_tower::{Agent, AgentGuard, Refusal, now};

use super::question::Question;

/// A request that has been forgotten is judged as a new one.
const MAX_REQUESTS: usize = 8192;
/// Longer than nginx waits for a service by default, before it turns to an error page.
const MAX_AGE: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(super) struct Admissions(Mutex<Recent>);

#[derive(Default)]
struct Recent {
    /// With the method that each was admitted for.
    agents: HashMap<Digest, (String, Agent)>,
    oldest_first: VecDeque<(Instant, Digest)>,
}

impl Admissions {
    pub async fn admit(
        &self,
        guard: &AgentGuard,
        question: &Question,
        peer: Option<IpAddr>,
    ) -> Result<Option<Agent>, Refusal> {
        let Some(key) = key(question) else {
            return guard.admit_forwarded(&question.request, peer, now()).await;
        };
        let method = question.request.method();
        let earlier = self.recent().agents.get(&key).cloned();
        // nginx changes the method to GET on its way to an error page.
        let earlier = earlier.filter(|(first, _)| first == method || method == "GET");
        // The second location may need more than the first.
        let is_enough = |agent: &Agent| question.needed.iter().all(|needed| agent.may(needed));
        if let Some(agent) = earlier.map(|(_, agent)| agent).filter(is_enough) {
            agent.confirm(now()).await?;
            return Ok(Some(agent));
        }
        let agent = guard.admit_forwarded(&question.request, peer, now()).await?;
        if let Some(agent) = &agent {
            let mut recent = self.recent();
            recent.agents.insert(key, (method.into(), agent.clone()));
            recent.oldest_first.push_back((Instant::now(), key));
        }
        Ok(agent)
    }

    fn recent(&self) -> MutexGuard<'_, Recent> {
        let mut recent = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        while let Some(&(admitted, key)) = recent.oldest_first.front()
            && (recent.oldest_first.len() > MAX_REQUESTS || admitted.elapsed() > MAX_AGE)
        {
            recent.oldest_first.pop_front();
            recent.agents.remove(&key);
        }
        recent
    }
}

/// Covers what the agent was judged on, so that an id alone opens nothing.
fn key(Question { request, request_id, .. }: &Question) -> Option<Digest> {
    let line = [request_id.as_deref()?, request.authority(), request.target()];
    // None of these can hold a line break.
    let mut text = line.join("\n").into_bytes();
    for name in ["authorization", "agentpin-credential", "signature", "x-forwarded-for"] {
        text.push(b'\n');
        text.extend(request.joined(name).unwrap_or_default());
    }
    Some(Digest::of(&text))
}
