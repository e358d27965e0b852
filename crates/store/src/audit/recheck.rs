//! A second look at rows that may have been read while they were half written.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use futures_timer::Delay;

use super::Tally;
use crate::judge::Judge;
use crate::lookup::{Wanted, rows_with_ids};
use crate::sealed::Found;
use crate::walk::reopening;
use crate::{Error, Store, parallel};

/// The milliseconds to wait before each look. All but the first two are only for a write that is unfinished.
const WAITS: [u64; 7] = [0, 300, 500, 1000, 2000, 4000, 8000];

/// Clears each doubted id under which the store now has what it should.
pub(super) async fn recheck(
    store: &dyn Store,
    judge: &Arc<Judge>,
    tally: &mut Tally,
) -> Result<(), Error> {
    for (round, wait) in WAITS.into_iter().enumerate() {
        let (ids, view) = (tally.doubted(), tally.view());
        let is_unfinished = || view.as_ref().map_or(Ok(false), |view| view.is_being_written());
        if ids.is_empty() || (round >= 2 && !is_unfinished()?) {
            break;
        }
        Delay::new(Duration::from_millis(wait)).await;
        let pages = reopening(|| async {
            let table = store.snapshot().await?;
            rows_with_ids(&*table, &judge.policy.columns, Wanted::ids(ids.clone())).await
        });
        let judge = judge.clone();
        let mut pages = parallel::map(pages.await?, move |page| judge.judge(page.rows));
        // `None` for an id whose row fails, or that is repeated.
        let mut found = HashMap::new();
        while let Some(judged) = pages.try_next().await? {
            for (row, verdict) in judged.verdicts.iter().enumerate() {
                let good =
                    verdict.is_ok().then(|| Found::Row(judged.hashes.get(row).copied().flatten()));
                let id = judged.cells.ids.get(row).unwrap_or_default().to_owned();
                found.entry(id).and_modify(|earlier| *earlier = None).or_insert(good);
            }
        }
        let state = |id: &String| found.get(id).copied().unwrap_or(Some(Found::Nothing));
        let good = Vec::from_iter(ids.iter().filter_map(|id| Some((&**id, state(id)?))));
        let faults = view.map_or_else(|| Ok(vec![None; good.len()]), |view| view.faults(&good))?;
        for ((id, found), _) in good.into_iter().zip(faults).filter(|(_, fault)| fault.is_none()) {
            tally.clear(id, matches!(found, Found::Row(_)));
        }
    }
    Ok(())
}
