//! A trail and its verdict, for a person.

pub mod html;
pub mod terminal;

use std::collections::{BTreeMap, BTreeSet};

use pinproof_intent::{Report, Violation};

/// More paths than this add nothing to the picture. Each is still listed as a violation.
const MAX_PATHS: usize = 10;

/// What both views mark on the timeline.
struct Highlights<'a> {
    broken: BTreeMap<usize, Vec<&'a Violation>>,
    on_a_path: BTreeSet<usize>,
    paths: Vec<&'a [usize]>,
}

impl<'a> Highlights<'a> {
    fn of(report: &'a Report) -> Self {
        let mut broken = BTreeMap::<_, Vec<_>>::new();
        report
            .violations()
            .iter()
            .for_each(|violation| broken.entry(violation.step_index).or_default().push(violation));
        let paths = report
            .violations()
            .iter()
            .map(|violation| &violation.causal_path[..])
            .filter(|path| !path.is_empty());
        Self {
            broken,
            on_a_path: paths.clone().flatten().copied().collect(),
            paths: paths.take(MAX_PATHS).collect(),
        }
    }

    fn broken_at(&self, step: usize) -> &[&'a Violation] {
        self.broken.get(&step).map_or(&[], Vec::as_slice)
    }
}
