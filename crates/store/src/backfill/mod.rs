//! Pins for the rows that a table already holds.

mod decide;
mod rotate;
pub(crate) mod survey;

use std::sync::Arc;

use arrow_schema::{DataType, Field};
use futures::future::OptionFuture;
use futures::{StreamExt, TryStreamExt, stream};
use pinproof_core::UnixTime;
use pinproof_core::keys::KeyRing;
use pinproof_core::seal::{Prefix, Seal};
use pinproof_core::vector::{Verifier, Versions};

use self::decide::{Action, Decided, Decider, SealedRows};
use crate::adapter::Route;
use crate::advancing::Turn;
use crate::finding::SeenIds;
use crate::judge::Judge;
use crate::sealed::SealView;
use crate::signing::with_own_key;
use crate::walk::Walk;
use crate::{Columns, Error, Finding, Findings, Observer, Omitted, Pins, Policy, Precision, Role};
use crate::{Sealed, Signing, Stage, Store, parallel};

/// Which rows [`sign`] may sign. By default, only those of a table that has no pins yet.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Backfill {
    old_keys: Option<KeyRing>,
    seal: Option<Sealed>,
    accepts_v1: bool,
    trusts_unpinned: bool,
    rotates: bool,
    allows_unbound: bool,
    allows_uncovered: bool,
    resigns_failing: bool,
    is_dry_run: bool,
}

impl Backfill {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The keys, beside the signing key, that existing pins are checked against. Without them,
    /// pins by other keys are left alone and only counted.
    pub fn old_keys(self, ring: KeyRing) -> Self {
        Self { old_keys: Some(ring), ..self }
    }

    /// Signs only rows that are in this seal, which one of the keys must have signed. These may be
    /// [rotated](Self::rotate) even if the key of their pins is revoked; no other row of such a key ever is.
    /// The seal stays as it is. A seal that [advances](Signing::advancing) does the same, and takes its place.
    pub fn sealed(self, seal: Sealed) -> Self {
        Self { seal: Some(seal), ..self }
    }

    /// Also accepts existing pins of version 1, so that [`Self::rotate`] can replace them.
    pub fn accept_v1(self) -> Self {
        Self { accepts_v1: true, ..self }
    }

    /// Signs unpinned rows even though others have pins, and theirs may have been stripped.
    pub fn trust_unpinned(self) -> Self {
        Self { trusts_unpinned: true, ..self }
    }

    /// Signs again the rows that verify under an old key. All that the old pin bound stays bound.
    pub fn rotate(self) -> Self {
        Self { rotates: true, ..self }
    }

    /// Lets [`Self::rotate`] add bindings that the old pin lacks, which trusts the row's place as it is today.
    /// It includes [`Self::allow_uncovered`].
    pub fn allow_unbound(self) -> Self {
        Self { allows_unbound: true, ..self }.allow_uncovered()
    }

    /// Lets [`Self::rotate`] cover fields that the old pin does not, which trusts their values as they are today.
    pub fn allow_uncovered(self) -> Self {
        Self { allows_uncovered: true, ..self }
    }

    /// Signs over rows that fail verification, which trusts whatever was done to them. A pin by an
    /// unknown key counts as failing only if [`Self::old_keys`] are given.
    pub fn resign_failing(self) -> Self {
        Self { resigns_failing: true, ..self }
    }

    /// Reports what would be signed, and writes nothing.
    pub fn dry_run(self) -> Self {
        Self { is_dry_run: true, ..self }
    }
}

/// What [`sign`] did, or in a dry run would do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "rows may have been left unsigned: see `findings`"]
pub struct SignReport {
    /// The version of the table whose contents were signed.
    pub version: Option<u64>,
    /// All rows.
    pub total: u64,
    /// Rows that had no pin and got one.
    pub pinned: u64,
    /// Rows that verified and were signed again.
    pub rotated: u64,
    /// The rows that failed verification and were signed over, with what was wrong.
    pub overwritten: Findings,
    /// Rows that verified and were left as they are.
    pub kept: u64,
    /// Those of `kept` whose pins name another model, or bind or cover otherwise than new pins would.
    pub differing: u64,
    /// What earlier pins in the table bind and new ones do not, which may be an oversight.
    pub omitted: Vec<Omitted>,
    /// Rows pinned by keys that were not given. They were neither checked nor changed.
    pub unchecked: u64,
    /// Rows that could not or may not be signed. Each has a finding.
    pub refused: u64,
    /// Whether nothing was signed, because the table has or had pins, and the rows in `findings` have none.
    /// See [`Backfill::trust_unpinned`].
    pub stopped: bool,
    /// The commits that wrote pins.
    pub commits: u64,
    /// The refused rows, and repeated ids.
    pub findings: Findings,
    /// The seal afterwards, if one was [advanced](Signing::advancing).
    pub seal: Option<Seal>,
}

/// Pins the rows of an existing table, adding the pin column if need be.
///
/// A new pin vouches for what the row holds today. Only the pin column is written, in a few
/// commits. If the job is interrupted, run it again with [`Backfill::trust_unpinned`].
pub async fn sign(
    store: &dyn Store,
    signing: &Signing,
    backfill: &Backfill,
    now: UnixTime,
    observer: &mut dyn Observer,
) -> Result<SignReport, Error> {
    let mut turn = None;
    if signing.seal.is_some() && !backfill.is_dry_run {
        // A store finishes an interrupted write as it is locked, and the seal is then settled by what it has.
        drop(store.lock().await?);
        signing.check(&store.snapshot().await?.schema(), now)?;
        turn = signing.take_turn(store).await?;
    }
    let (policy, sealed) = {
        let (signing, backfill, table) =
            (signing.clone(), backfill.clone(), store.name().to_owned());
        parallel::run(move || policy(&signing, &backfill, &table, now)).await?
    };
    let columns = &signing.columns;
    let mut snapshot = store.snapshot().await?;
    signing.check(&snapshot.schema(), now)?;
    let pin_route = Route::find(&snapshot.schema(), Role::Pin, &columns.pin)?;
    let lacks_column = pin_route
        .is_none_or(|route| route.data_type(&snapshot.schema()).is_some_and(DataType::is_null));
    let has_sealed_rows = sealed.as_ref().is_some_and(|rows| rows.index.keys().len() > 0);
    let was_signed = signing.was_signed || (signing.seal.is_some() && has_sealed_rows);
    let may_have_had_pins = !lacks_column || columns.other_pin.is_some() || was_signed;
    if may_have_had_pins && !backfill.trusts_unpinned {
        let (version, total) = (snapshot.version(), snapshot.count().await?);
        observer.stage(Stage::Checking, Some(total));
        if survey::has_lost_pins((&snapshot, total), columns, was_signed, observer).await? {
            let findings = survey::unpinned(&*snapshot, columns, observer).await?;
            let (refused, stopped) = (findings.count(), true);
            return Ok(SignReport {
                version,
                total,
                refused,
                stopped,
                findings,
                ..SignReport::default()
            });
        }
    }
    if lacks_column && !backfill.is_dry_run {
        // A store may make a change of columns wait for its readers.
        drop(snapshot);
        store.add_columns(vec![Field::new(&columns.pin, DataType::Utf8, true)]).await?;
        snapshot = store.snapshot().await?;
        signing.check(&snapshot.schema(), now)?;
    }
    let schema = snapshot.schema();
    let judge = Arc::new(Judge::new(policy, store.name(), schema.clone())?);
    let total = snapshot.count().await?;
    let (version, omitted) = (snapshot.version(), signing.omitted(&*snapshot).await?);
    let mut report = SignReport { version, omitted, ..SignReport::default() };
    survey::check_covered(&*snapshot, signing).await?;

    observer.stage(Stage::Signing, Some(total));
    let shared = match Route::find(&schema, Role::Pin, &columns.pin)? {
        Some(route) if !route.path.is_empty() => {
            Some((route, store.intake(&signing.plan(0, Precision::F32)).await?))
        }
        _ => None,
    };
    let decider = Decider {
        signing: signing.clone(),
        backfill: backfill.clone(),
        table: store.name().into(),
        now,
        shared,
        sealed,
    };
    let decide = move |judged, addresses| decider.page(judged, &addresses);
    let walk = Walk::start(&snapshot, total, judge, decide).await?;
    let pages = stream::try_unfold(walk, |mut walk| async {
        let Some((start, mut page)) = walk.next().await? else { return Ok::<_, Error>(None) };
        if let Some(turn) = &turn {
            turn.announce(std::mem::take(&mut page.states)).await?;
        }
        Ok(Some(((start, page), walk)))
    });
    let mut seen = SeenIds::with_capacity(total);
    let mut pins =
        pages.map_ok(|(start, page)| report.count(start, page, &mut seen, observer)).boxed();
    let commits = if backfill.is_dry_run {
        while pins.try_next().await?.is_some() {}
        drop(pins);
        0
    } else {
        snapshot.write_pins(&columns.pin, pins).await?
    };
    let seal = OptionFuture::from(turn.map(Turn::commit)).await.transpose()?;
    Ok(SignReport { commits, seal, ..report })
}

/// Whether any row of the table has a pin.
pub async fn has_pins(store: &dyn Store, columns: &Columns) -> Result<bool, Error> {
    survey::has_pins(&*store.snapshot().await?, columns).await
}

/// How existing pins are judged. What they must have in order to be rotated is decided later.
fn policy(
    signing: &Signing,
    backfill: &Backfill,
    table: &str,
    now: UnixTime,
) -> Result<(Policy, Option<SealedRows>), Error> {
    let (pinner, collection) = (&signing.pinner, signing.collection.as_deref().unwrap_or(table));
    let (ring, own) = (backfill.old_keys.clone(), (pinner.kid(), pinner.public_key()));
    let mut ring =
        with_own_key(ring.unwrap_or_default(), own, collection, Some(pinner.model()), now)?;
    let view = match (&signing.seal, &backfill.seal) {
        (Some(own), _) => {
            Some(SealView::open(&own.sealed, &own.verifier(collection)?, collection)?)
        }
        (_, Some(sealed)) => {
            Some(SealView::open(sealed, &Verifier::new(ring.clone()), collection)?)
        }
        _ => None,
    };
    let mut rows = None;
    if let Some(view) = view {
        let index = view.rows().and_then(|rows| rows.load(Prefix::ALL)).map_err(Error::RowList)?;
        rows = Some(SealedRows { index, with_text: view.covers_text() });
        // The seal, whose own key is not revoked, now says which of their rows are honest.
        ring = ring.with_revocations(|_| None);
    }
    let versions = if backfill.accepts_v1 { Versions::V1AndV2 } else { Versions::V2 };
    let verifier = Verifier::new(ring).accepting(versions);
    let mut policy =
        Policy::new(verifier).columns(Columns { tenant: None, ..signing.columns.clone() });
    policy.collection = signing.collection.clone();
    (policy.allows_unbound, policy.allows_uncovered) = (true, backfill.allows_uncovered);
    policy.checks_source = signing.signs_source;
    Ok((policy, rows))
}

impl SignReport {
    /// Counts one page, and hands on its pins.
    fn count(
        &mut self,
        start: u64,
        Decided { ids, actions, pins, .. }: Decided,
        seen: &mut SeenIds,
        observer: &mut dyn Observer,
    ) -> Pins {
        observer.advance(actions.len() as u64);
        self.total += actions.len() as u64;
        for (row, action) in actions.into_iter().enumerate() {
            let (id, mut refusal) = (ids.get(row), None);
            match action {
                Action::Pin => self.pinned += 1,
                Action::Rotate => self.rotated += 1,
                Action::Overwrite(fault) => {
                    self.overwritten.record(Finding::new(start + row as u64, id, fault), &mut ());
                }
                Action::Keep => self.kept += 1,
                Action::KeepDiffering => {
                    (self.kept, self.differing) = (self.kept + 1, self.differing + 1)
                }
                Action::Skip => self.unchecked += 1,
                Action::Refuse(fault) => (self.refused, refusal) = (self.refused + 1, Some(fault)),
            }
            let identity = seen.insert(id).filter(|fault| Some(fault) != refusal.as_ref());
            for fault in refusal.into_iter().chain(identity) {
                self.findings.record(Finding::new(start + row as u64, id, fault), observer);
            }
        }
        pins
    }
}
