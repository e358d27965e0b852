//! The causal graph, followed forwards from each secret.
//!
//! Every edge points forwards, so one pass finds what each secret reaches. Only the outputs that a
//! secret has reached are indexed, and each input is looked up once, so the time is linear.

use std::collections::HashMap;
use std::iter::{once, successors};

use super::readings::{SHORTEST, any_reading};
use super::secrets::short_secrets;
use crate::trail::Kind;
use crate::trail::record::Event;
use crate::trail::step::Step;

/// An output is indexed by its runs of this many characters, from each multiple of `STRIDE`.
const WINDOW: usize = 32;
const STRIDE: usize = 4;
/// A longer path is given as its source and its last steps.
const LONGEST_PATH: usize = 64;

/// The best way from a secret to a step: from the earliest source, and then the shortest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Way {
    source: usize,
    hops: usize,
    /// The step before. A source has itself.
    from: usize,
}

#[derive(Default)]
pub(super) struct Flow {
    ways: Vec<Option<Way>>,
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
        self.ways.len()
    }

    /// Adds the next step.
    pub fn follow(&mut self, step: &Step, is_source: bool) {
        let index = self.ways.len();
        let inherited = self.cause_of(step, index).and_then(|cause| self.onward(cause));
        let way = self.way_to(step, inherited, is_source);
        self.ways.push(way);
        if way.is_some() && matches!(step.kind, Kind::ToolEnd | Kind::LlmEnd | Kind::AgentMessage) {
            // The secret itself, and not only something that came after it.
            let answers_source =
                inherited.is_some_and(|it| it.hops == 1) && step.kind == Kind::ToolEnd;
            self.index(&step.text, index, is_source || answers_source);
        }
    }

    /// The steps from a secret to a call that would come next.
    pub fn path_to_call(&self, call: &Step, is_source: bool) -> Option<Vec<usize>> {
        let way = self.way_to(call, self.decision.and_then(|it| self.onward(it)), is_source)?;
        let back = successors(Some(way.from), |&at| Some(self.ways.get(at)?.as_ref()?.from));
        let back = once(self.ways.len()).chain(back).take_while(|&at| at != way.source);
        let mut path = Vec::from_iter(back.take(LONGEST_PATH - 1));
        path.push(way.source);
        path.reverse();
        Some(path)
    }

    fn way_to(&self, next: &Step, inherited: Option<Way>, is_source: bool) -> Option<Way> {
        let index = self.ways.len();
        let is_input =
            matches!(next.kind, Kind::LlmStart | Kind::AgentMessage) || next.deed().is_some();
        let reused = is_input.then(|| self.reused_in(&next.text)).flatten();
        let own = is_source.then_some(Way { source: index, hops: 0, from: index });
        [inherited, reused, own].into_iter().flatten().min()
    }

    pub fn tainted(&self) -> Vec<bool> {
        self.ways.iter().map(Option::is_some).collect()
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
                let [source, target] =
                    ["source_agent_id", "target_agent_id"].map(|it| step.rest.get(it).text());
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

    fn onward(&self, from: usize) -> Option<Way> {
        self.ways[from].map(|way| Way { hops: way.hops + 1, from, ..way })
    }

    fn index(&mut self, output: &str, step: usize, is_secret: bool) {
        let (ways, windows) = (&self.ways, &mut self.windows);
        let rank = |step: usize| ways[step].map(|way| (way.source, way.hops));
        let improve = |best: &mut usize| *best = std::cmp::min_by_key(*best, step, |&it| rank(it));
        any_reading(output, &mut |reading| {
            // A rule or an indent is in every other file.
            for (hash, _) in hashes(reading).step_by(STRIDE).filter(|&(_, has_word)| has_word) {
                improve(windows.entry(hash).or_insert(step));
            }
            false
        });
        let secrets = short_secrets(if is_secret { output } else { "" }).map(str::as_bytes);
        for secret in secrets.filter(|it| it.len() >= SHORTEST).map(|it| &it[..it.len().min(63)]) {
            improve(self.short.entry(secret.into()).or_insert(step));
            *self.short_lengths.entry(secret[..SHORTEST].into()).or_default() |= 1 << secret.len();
        }
    }

    fn reused_in(&self, input: &str) -> Option<Way> {
        if self.windows.is_empty() && self.short.is_empty() {
            return None;
        }
        let mut best = None;
        any_reading(input, &mut |reading| {
            let long = hashes(reading).filter_map(|(hash, _)| self.windows.get(&hash).copied());
            let outputs = long.chain(self.short_in(reading.as_bytes()));
            best = outputs.filter_map(|output| self.onward(output)).chain(best).min();
            false
        });
        best
    }

    fn short_in(&self, input: &[u8]) -> impl Iterator<Item = usize> {
        let starts = input.windows(SHORTEST).enumerate();
        let hits = starts.filter_map(|(at, start)| Some((at, *self.short_lengths.get(start)?)));
        hits.flat_map(move |(at, lengths)| {
            let lengths = (SHORTEST..64).filter(move |length| lengths >> length & 1 == 1);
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
