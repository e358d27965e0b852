//! A verdict for every row of a table.

mod report;
mod summary;
mod tally;

use std::sync::Arc;

pub use self::report::AuditReport;
pub(crate) use self::summary::Summary;
pub(crate) use self::tally::{TableInfo, Tally};
use crate::judge::Judge;
use crate::walk::Walk;
use crate::{Error, Observer, Policy, Snapshot, Stage, Store, parallel};

/// Gives every row of one version of the table a verdict, whatever the other rows hold.
///
/// An error means that the table could not be checked. Faulty rows are in the report, and so is a
/// [seal](Policy::sealed) that is refused or does not match.
pub async fn audit(
    store: &dyn Store,
    policy: &Policy,
    observer: &mut dyn Observer,
) -> Result<AuditReport, Error> {
    let snapshot = store.snapshot().await?;
    let judge = Judge::new(policy.clone(), store.name(), snapshot.schema())?;
    let (table_info, policy) = (TableInfo::of(store.name(), &*snapshot).await?, policy.clone());
    let tally = parallel::run(move || Tally::new(policy, table_info)).await?;
    let judge = match tally.seal() {
        Some(seal) => judge.hashing(seal.seal().covers_text()),
        None => judge,
    };
    if let Some(seal) = tally.seal() {
        let judge = judge.clone().presuming(seal.clone());
        match scan(&snapshot, judge, tally.presuming(), observer, |_, _| Ok(())).await {
            // Only real signatures can tell a forged row from an honest one that was not sealed.
            Err(Error::SignaturesNeeded) => {}
            outcome => return outcome,
        }
    }
    let tally = parallel::run(move || Ok(tally.with_row_list())).await?;
    scan(&snapshot, judge, tally, observer, |_, _| Ok(())).await
}

/// One pass over the table. `visit` sees each page before it is counted.
pub(crate) async fn scan(
    snapshot: &Arc<dyn Snapshot>,
    judge: Judge,
    mut tally: Tally,
    observer: &mut dyn Observer,
    mut visit: impl FnMut(&Summary, &mut dyn Observer) -> Result<(), Error>,
) -> Result<AuditReport, Error> {
    let (judge, total) = (Arc::new(judge), tally.total());
    observer.stage(Stage::Auditing, Some(total));
    tally.add_baseline(Summary::baseline_unchecked(&judge));
    let summarise = {
        let judge = judge.clone();
        move |judged, _| Ok(Summary::of(judged, &judge))
    };
    let mut walk = Walk::start(&**snapshot, total, judge, summarise).await?;
    while let Some((_, summary)) = walk.next().await? {
        visit(&summary, observer)?;
        tally.add(summary, observer)?;
    }
    tally.finish(observer)
}
