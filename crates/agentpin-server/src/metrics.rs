//! Counters in Prometheus's text format. No label comes from a request, so their number is fixed.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use axum::http::StatusCode;

use crate::site::Site;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Route {
    Discovery,
    Revocations,
    VectorKeys,
    Card,
    KeyDirectory,
    SchemaPin,
    SchemaPinRevocations,
    Health,
    Metrics,
    Other,
}

#[derive(Default)]
pub struct Metrics {
    requests: Mutex<BTreeMap<(Route, u16), u64>>,
}

impl Metrics {
    pub fn count(&self, route: Route, status: StatusCode) {
        let mut requests = self.requests.lock().unwrap_or_else(PoisonError::into_inner);
        *requests.entry((route, status.as_u16())).or_default() += 1;
    }

    pub fn render(&self, site: &Site) -> String {
        let requests = self.requests.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let requests = requests.into_iter().map(|((route, status), count)| {
            (format!("{{route=\"{route:?}\",status=\"{status}\"}}").to_lowercase(), count)
        });
        let reloads = [("ok", &site.reloads), ("failed", &site.failed_reloads)];
        let reloads = reloads
            .map(|(outcome, count)| (format!("{{outcome=\"{outcome}\"}}"), count.load(Relaxed)));
        let unlabelled = |value| (String::new(), value);
        let dated = site
            .current()
            .revocations
            .map(|list| unlabelled(list.parsed.updated_at().seconds().max(0).unsigned_abs()));
        let families: [(_, _, _, Vec<_>); 4] = [
            ("requests_total", "counter", "Requests answered.", requests.collect()),
            ("reloads_total", "counter", "Changes to the files.", reloads.into()),
            (
                "files_refused",
                "gauge",
                "1 while older files are served.",
                vec![unlabelled(site.is_stale.load(Relaxed).into())],
            ),
            (
                "revocations_updated_seconds",
                "gauge",
                "The date of the list.",
                dated.into_iter().collect(),
            ),
        ];
        let mut text = String::new();
        for (name, kind, help, samples) in families {
            let _ = writeln!(text, "# HELP agentpin_{name} {help}\n# TYPE agentpin_{name} {kind}");
            for (labels, value) in samples {
                let _ = writeln!(text, "agentpin_{name}{labels} {value}");
            }
        }
        text
    }
}
