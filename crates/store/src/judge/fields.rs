//! Holds a row's other fields to its pin.

use pinproof_core::vector::{Coverage, Difference, Extra, FieldPath, Pin, Record, Side};

use crate::cells::{Cells, Records, name_of, path_of};
use crate::{Columns, Fault, Policy};

/// The checks of one batch.
pub(super) struct FieldCheck<'a> {
    policy: &'a Policy,
    cells: &'a Cells,
    /// One for each coverage that a pin has had so far.
    readers: Vec<Records<'a>>,
}

impl<'a> FieldCheck<'a> {
    pub fn new(policy: &'a Policy, cells: &'a Cells) -> Self {
        Self { policy, cells, readers: Vec::new() }
    }

    pub fn row(&mut self, pin: &Pin, row: usize) -> Result<(), Fault> {
        match pin.extra().coverage() {
            Some(coverage) => self.whole(pin, coverage, row),
            None => self.by_name(pin, row),
        }
    }

    fn whole(&mut self, pin: &Pin, coverage: Coverage, row: usize) -> Result<(), Fault> {
        let (policy, cells) = (self.policy, self.cells);
        let is_excluded = |name: &&String| {
            let path = |route| path_of(cells.table(), &route, coverage.container.as_deref());
            let overlaps =
                |path: FieldPath| coverage.excluded.iter().any(|out| out.overlaps(&path));
            let is_waived_text =
                **name == policy.columns.text && !policy.checks_source && !coverage.lacks_source;
            is_waived_text
                || (!coverage.excluded.is_empty()
                    && cells.route(name).map(path).is_none_or(overlaps))
        };
        if let Some(name) = policy.cover.iter().find(is_excluded) {
            return Err(Fault::FieldNotCovered(name.clone()));
        }
        let check = |record: &Record| Ok(record.check(pin.extra())?);
        self.allowing_for_source(pin, &coverage, row, check).or_else(|fault| {
            // A framework may have copied the row from a store where its container has another name.
            let Columns { framework, excluded, .. } = &policy.columns;
            let container = policy.columns.container();
            if framework.is_none() || container == coverage.container {
                return Err(fault);
            }
            let mut own = Coverage { container, ..coverage };
            own.excluded.extend(excluded.iter().map(|name| FieldPath::top(Side::Outside, name)));
            check(&self.record(&own, row)).map_err(|_| fault)
        })
    }

    /// For a pin with no digest of its record.
    fn by_name(&mut self, pin: &Pin, row: usize) -> Result<(), Fault> {
        let (policy, cells, extra) = (self.policy, self.cells, pin.extra());
        if let Some(name) = policy.cover.iter().find(|name| extra.field_digest(name).is_none()) {
            return Err(Fault::FieldNotCovered(name.clone()));
        }
        if let Some(name) = extra.covered().find(|name| !is_intact(cells, extra, name, row)) {
            return Err(Fault::FieldChanged(name.into()));
        }
        if policy.allows_uncovered {
            return Ok(());
        }
        let routes = extra.covered().filter_map(|name| cells.route(name));
        let excluded = routes.map(|route| path_of(cells.table(), &route, None)).collect();
        self.allowing_for_source(
            pin,
            &Coverage { excluded, ..Coverage::default() },
            row,
            |record| {
                record
                    .iter()
                    .next()
                    .map_or(Ok(()), |(path, _)| Err(Fault::Uncovered(name_of(&path))))
            },
        )
    }

    /// A verifier that waives the text need not have said which field holds it.
    fn allowing_for_source(
        &mut self,
        pin: &Pin,
        coverage: &Coverage,
        row: usize,
        check: impl Fn(&Record) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        check(&self.record(coverage, row)).or_else(|fault| {
            if self.policy.checks_source || self.policy.knows_source || coverage.lacks_source {
                return Err(fault);
            }
            let mut record = self.record(&Coverage { lacks_source: true, ..coverage.clone() }, row);
            record.remove_source(pin);
            check(&record).map_err(|_| fault)
        })
    }

    fn record(&mut self, coverage: &Coverage, row: usize) -> Record<'a> {
        if let Some(reader) = self.readers.iter().find(|reader| reader.coverage == *coverage) {
            return reader.stored(row);
        }
        self.readers.push_mut(Records::new(self.cells, coverage.clone())).stored(row)
    }
}

fn is_intact(cells: &Cells, extra: &Extra, name: &str, row: usize) -> bool {
    cells.field_digest(name, row).is_some_and(|digest| Some(digest) == extra.field_digest(name))
}

impl From<Difference> for Fault {
    fn from(difference: Difference) -> Self {
        match difference {
            Difference::Edited(path) => Self::FieldChanged(name_of(&path)),
            Difference::Added(path) => Self::FieldAdded(name_of(&path)),
            Difference::Removed(path) => Self::FieldRemoved(name_of(&path)),
            Difference::Unreadable(path) => Self::FieldUnreadable(name_of(&path)),
            Difference::Unnamed => Self::RecordChanged,
        }
    }
}
