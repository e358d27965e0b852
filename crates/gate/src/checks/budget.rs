//! What each caller has used.

use std::collections::{HashMap, VecDeque};
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use pinproof_core::encoding::Digest;

use crate::config::Budgets;
use crate::{Cause, Refusal};

const CALLS_PER_MINUTE: u32 = 6000;
const CALLS_AT_ONCE: u32 = 1024;
const MAX_CALLERS: usize = 10_000;
const MAX_DEFERRED: usize = 256;

#[derive(Default)]
pub(crate) struct BudgetTracker(HashMap<String, Account>);

struct Account {
    first: Instant,
    calls: u32,
    last_minute: VecDeque<Instant>,
    running: u32,
    deferred: Vec<Digest>,
}

impl BudgetTracker {
    /// Counts an attempt, whatever comes of it, so that a loop of refused calls ends too.
    pub fn spend(&mut self, caller: &str, budgets: &Budgets, now: Instant) -> Result<(), Refusal> {
        let spent =
            |most: u32, of| Err(Cause::Budget.because(format_args!("the budget is {most} {of}")));
        if self.0.len() >= MAX_CALLERS && !self.0.contains_key(caller) {
            return spent(MAX_CALLERS as u32, "callers");
        }
        let new = || Account {
            first: now,
            calls: 0,
            last_minute: VecDeque::new(),
            running: 0,
            deferred: Vec::new(),
        };
        let account = self.0.entry(caller.into()).or_insert_with(new);
        let old = account.last_minute.partition_point(|&at| now - at >= Duration::from_secs(60));
        account.last_minute.drain(..old);
        let per_minute = budgets.calls_per_minute.map_or(CALLS_PER_MINUTE, NonZeroU32::get);
        match (budgets.calls, budgets.seconds.map(NonZeroU32::get)) {
            (Some(most), _) if account.calls >= most => spent(most, "calls"),
            (_, Some(most)) if (now - account.first).as_secs() >= most.into() => {
                spent(most, "seconds from the first call")
            }
            _ if account.last_minute.len() >= per_minute as usize => {
                spent(per_minute, "calls a minute")
            }
            _ => {
                account.calls = account.calls.saturating_add(1);
                account.last_minute.push_back(now);
                Ok(())
            }
        }
    }

    /// Lets the call whose hash is `call`, which still waits for a person, be made once more within its count.
    pub fn defer(&mut self, caller: &str, call: Digest) {
        let account =
            self.0.get_mut(caller).filter(|account| account.deferred.len() < MAX_DEFERRED);
        account.into_iter().for_each(|account| account.deferred.push(call));
    }

    /// Takes back the count of a call that was deferred, so that it can be spent again. The rate keeps its own.
    pub fn resume(&mut self, caller: &str, call: impl FnOnce() -> Digest) {
        if let Some(account) = self.0.get_mut(caller).filter(|account| !account.deferred.is_empty())
            && let call = call()
            && let Some(at) = account.deferred.iter().position(|digest| *digest == call)
        {
            account.deferred.swap_remove(at);
            account.calls -= 1;
        }
    }

    /// The time that a call could still take.
    pub fn time_left(
        &self,
        caller: &str,
        budgets: &Budgets,
        now: Instant,
    ) -> Result<Duration, Refusal> {
        let account = self.0.get(caller);
        let at_once = budgets.calls_at_once.map_or(CALLS_AT_ONCE, NonZeroU32::get);
        if account.is_some_and(|account| account.running >= at_once) {
            return Err(
                Cause::Budget.because(format_args!("the budget is {at_once} calls at once"))
            );
        }
        let Some((most, account)) = budgets.seconds.zip(account) else { return Ok(Duration::MAX) };
        let left = Duration::from_secs(most.get().into()).checked_sub(now - account.first);
        left.ok_or_else(|| {
            Cause::Budget.because(format_args!("the budget is {most} seconds from the first call"))
        })
    }

    pub fn start(&mut self, caller: &str) {
        self.0.get_mut(caller).into_iter().for_each(|account| account.running += 1);
    }

    pub fn end(&mut self, caller: &str) {
        self.0.get_mut(caller).into_iter().for_each(|account| account.running -= 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_minute_frees_the_rate_but_not_the_total_or_the_clock() {
        let start = Instant::now();
        let passed = |budgets: &str, times: &[u64]| {
            let (budgets, mut usage) = (toml::from_str(budgets).unwrap(), BudgetTracker::default());
            let mut spend = |at| usage.spend("a", &budgets, start + Duration::from_secs(at));
            Vec::from_iter(times.iter().copied().filter(|&at| spend(at).is_ok()))
        };
        assert_eq!(passed("calls_per_minute = 2", &[0, 1, 59, 60, 60, 61]), [0, 1, 60, 61]);
        assert_eq!(passed("calls = 2", &[0, 100, 200]), [0, 100]);
        assert_eq!(passed("seconds = 10", &[5, 14, 15]), [5, 14]);
    }
}
