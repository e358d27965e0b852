//! A verdict for every row of a table.

mod comparison;
mod recheck;
mod report;
mod summary;
mod tally;

use std::sync::Arc;

use pinproof_core::seal::Prefix;

pub(crate) use self::comparison::Comparison;
pub use self::report::AuditReport;
pub(crate) use self::summary::Summary;
pub(crate) use self::tally::{TableInfo, Tally};
use crate::judge::Judge;
use crate::walk::{Walk, reopening};
use crate::{Error, Observer, Policy, Stage, Store, parallel};

/// Gives every row of the table a verdict, whatever the other rows hold. Writers can go on meanwhile.
///
/// An error means that the table could not be checked. Faulty rows are in the report, and so is a
/// [seal](Policy::sealed) that is refused or does not match.
pub async fn audit(
    store: &dyn Store,
    policy: &Policy,
    observer: &mut dyn Observer,
) -> Result<AuditReport, Error> {
    // The seal comes before the snapshot, so that its log has every change that the snapshot can show.
    let (own, name) = (policy.clone(), store.name().to_owned());
    let seal = parallel::run(move || Comparison::new(&own, &name, Prefix::ALL)).await?;
    let equip = |judge| seal.iter().flatten().fold(judge, |judge, seal| seal.equip(judge));
    let mut scan = Scan::start(store, policy, equip).await?;
    let mut tally =
        Tally::new(policy.clone(), scan.table.clone(), seal)?.doubting(scan.is_isolated);
    scan.run(&mut tally, observer, |_| Ok(())).await?;
    recheck::recheck(store, &scan.judge, &mut tally).await?;
    Ok(tally.finish(observer))
}

/// One pass over the table.
pub(crate) struct Scan {
    pub table: TableInfo,
    is_isolated: bool,
    judge: Arc<Judge>,
    walk: Walk<Summary>,
}

impl Scan {
    pub async fn start(
        store: &dyn Store,
        policy: &Policy,
        equip: impl Fn(Judge) -> Judge,
    ) -> Result<Self, Error> {
        reopening(|| async {
            let snapshot = store.snapshot().await?;
            let judge =
                Arc::new(equip(Judge::new(policy.clone(), store.name(), snapshot.schema())?));
            let (table, own) = (TableInfo::of(store.name(), &*snapshot).await?, judge.clone());
            let summarise = move |judged, _| Ok(Summary::of(judged, &own));
            let walk = Walk::start(&snapshot, table.total, judge.clone(), summarise).await?;
            Ok(Self { table, is_isolated: snapshot.is_isolated(), judge, walk })
        })
        .await
    }

    /// `visit` sees each page before it is counted.
    pub async fn run(
        &mut self,
        tally: &mut Tally,
        observer: &mut dyn Observer,
        mut visit: impl FnMut(&Summary) -> Result<(), Error>,
    ) -> Result<(), Error> {
        observer.stage(Stage::Auditing, Some(self.table.total));
        tally.reserve(self.table.total);
        tally.add_baseline(Summary::baseline_unchecked(&self.judge));
        while let Some((start, summary)) = self.walk.next().await? {
            visit(&summary)?;
            tally.add(summary, start.., observer)?;
        }
        tally.end_shard(observer)
    }
}
