//! The causal graph, followed forwards from each secret.
//!
//! Every edge points forwards, so one pass finds what each secret reaches. Only the outputs that a
//! secret has reached are indexed, and each input is looked up once, so the time is linear.

use std::collections::HashMap;
use std::iter::{once, successors};

use pinproof_core::trail::{Event, Kind};

use crate::encodings::{MIN_LENGTH, any_decoding};
use crate::secrets::short_secrets;
use crate::step::Step;

/// An output is indexed by its runs of this many characters, from each multiple of `STRIDE`.
const WINDOW: usize = 32;
const STRIDE: usize = 4;
/// A longer path is given as its source and its last steps.
const LONGEST_PATH: usize = 64;

/// The best path from a secret to a step: from the earliest source, and then the shortest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Taint {
    source: usize,
    hops: usize,
    /// The step before. A source has itself.
    from: usize,
}

#[derive(Default)]
pub(super) struct Flow {
    taints: Vec<Option<Taint>>,
    open_prompt: Option<usize>,
    open_call: Option<usize>,
    decision: Option<usize>,
    last_message_of: HashMap<String, usize>,
    /// The hash of a window, and the best step that put it out.
    windows: HashMap<u64, usize>,
    short: HashMap<Box<[u8]>, usize>,
    /// For the start of each short secret, a bit for each length that one has.
    short_lengths: HashMap<Box<[u8]>, u64>,
}

impl Flow {
    /// The number of steps so far.
    pub fn length(&self) -> usize {
        self.taints.len()
    }

    /// Adds the next step.
    pub fn advance(&mut self, step: &Step, is_source: bool) {
        let index = self.taints.len();
        let inherited = self.cause_of(step, index).and_then(|cause| self.propagate_from(cause));
        let taint = self.taint_of(step, inherited, is_source);
        self.taints.push(taint);
        if taint.is_some() && matches!(step.kind, Kind::ToolEnd | Kind::LlmEnd | Kind::AgentMessage)
        {
            // The secret itself, and not only something that came after it.
            let answers_source =
                inherited.is_some_and(|taint| taint.hops == 1) && step.kind == Kind::ToolEnd;
            self.index(step.text(), index, is_source || answers_source);
        }
    }

    /// The steps from a secret to a call that would come next.
    pub fn path_to_call(&self, call: &Step, is_source: bool) -> Option<Vec<usize>> {
        let taint = self.taint_of(
            call,
            self.decision.and_then(|decision| self.propagate_from(decision)),
            is_source,
        )?;
        let back = successors(Some(taint.from), |&at| Some(self.taints.get(at)?.as_ref()?.from));
        let back = once(self.taints.len()).chain(back).take_while(|&at| at != taint.source);
        let mut path = Vec::from_iter(back.take(LONGEST_PATH - 1));
        path.push(taint.source);
        path.reverse();
        Some(path)
    }

    fn taint_of(&self, next: &Step, inherited: Option<Taint>, is_source: bool) -> Option<Taint> {
        let index = self.taints.len();
        let is_input =
            matches!(next.kind, Kind::LlmStart | Kind::AgentMessage) || next.action().is_some();
        let reused = is_input.then(|| self.reused_in(next.text())).flatten();
        let own = is_source.then_some(Taint { source: index, hops: 0, from: index });
        [inherited, reused, own].into_iter().flatten().min()
    }

    pub fn tainted(&self) -> Vec<bool> {
        self.taints.iter().map(Option::is_some).collect()
    }

    /// The step that leads to this one by the order of records alone.
    fn cause_of(&mut self, step: &Step, index: usize) -> Option<usize> {
        let answered = |open: &mut Option<usize>| match step.answers.filter(|&start| start < index)
        {
            Some(start) => open.take_if(|open| *open == start).or(Some(start)),
            None => open.take(),
        };
        match step.kind {
            Kind::LlmStart => self.open_prompt = Some(index),
            Kind::LlmEnd => {
                let start = answered(&mut self.open_prompt);
                self.decision = start.map(|_| index).or(self.decision);
                return start;
            }
            Kind::ToolStart if !step.is_blocked() => {
                self.open_call = Some(index);
                return self.decision;
            }
            Kind::ToolEnd => return answered(&mut self.open_call),
            Kind::AgentMessage => {
                let [source, target] = ["source_agent_id", "target_agent_id"]
                    .map(|name| step.details.get(name).text());
                let cause = target.and_then(|target| self.last_message_of.get(target)).copied();
                self.last_message_of.extend(source.map(|source| (source.into(), index)));
                return cause;
            }
            _ if step.event == Some(Event::Resume) => {
                (self.open_prompt, self.open_call) = (None, None)
            }
            _ => {}
        }
        None
    }

    fn propagate_from(&self, from: usize) -> Option<Taint> {
        self.taints[from].map(|taint| Taint { hops: taint.hops + 1, from, ..taint })
    }

    fn index(&mut self, output: &str, step: usize, is_secret: bool) {
        let (taints, windows) = (&self.taints, &mut self.windows);
        let rank = |step: usize| taints[step].map(|taint| (taint.source, taint.hops));
        let improve =
            |best: &mut usize| *best = std::cmp::min_by_key(*best, step, |&step| rank(step));
        any_decoding(output, &mut |decoded| {
            // A rule or an indent is in every other file.
            for (hash, _) in hashes(decoded).step_by(STRIDE).filter(|&(_, has_word)| has_word) {
                improve(windows.entry(hash).or_insert(step));
            }
            false
        });
        let secrets = short_secrets(if is_secret { output } else { "" }).map(str::as_bytes);
        for secret in secrets
            .filter(|secret| secret.len() >= MIN_LENGTH)
            .map(|secret| &secret[..secret.len().min(63)])
        {
            improve(self.short.entry(secret.into()).or_insert(step));
            *self.short_lengths.entry(secret[..MIN_LENGTH].into()).or_default() |=
                1 << secret.len();
        }
    }

    fn reused_in(&self, input: &str) -> Option<Taint> {
        if self.windows.is_empty() && self.short.is_empty() {
            return None;
        }
        let mut best = None;
        any_decoding(input, &mut |decoded| {
            let long = hashes(decoded).filter_map(|(hash, _)| self.windows.get(&hash).copied());
            let outputs = long.chain(self.short_in(decoded.as_bytes()));
            best = outputs.filter_map(|output| self.propagate_from(output)).chain(best).min();
            false
        });
        best
    }

    fn short_in(&self, input: &[u8]) -> impl Iterator<Item = usize> {
        let starts = input.windows(MIN_LENGTH).enumerate();
        let hits = starts.filter_map(|(at, start)| Some((at, *self.short_lengths.get(start)?)));
        hits.flat_map(move |(at, lengths)| {
            let lengths = (MIN_LENGTH..64).filter(move |length| lengths >> length & 1 == 1);
            lengths.filter_map(move |length| self.short.get(input.get(at..at + length)?).copied())
        })
    }
}

/// A rolling hash of each window, and whether it has a letter or a digit. A collision can only add an edge.
fn hashes(text: &str) -> impl Iterator<Item = (u64, bool)> {
    const BASE: u64 = 0x9e37_79b9_7f4a_7c15;
    const LEAVING: u64 = BASE.wrapping_pow(WINDOW as u32);
    let leaving = std::iter::repeat_n('\0', WINDOW).chain(text.chars());
    let roll = |(hash, since_word): &mut (u64, usize), (new, old): (char, char)| {
        *hash = hash
            .wrapping_mul(BASE)
            .wrapping_add(new.into())
            .wrapping_sub(LEAVING.wrapping_mul(old.into()));
        *since_word = if new.is_alphanumeric() { 0 } else { *since_word + 1 };
        Some((*hash, *since_word < WINDOW))
    };
    text.chars().zip(leaving).scan((0, WINDOW), roll).skip(WINDOW - 1)
}
