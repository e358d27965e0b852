//! What `/metrics` serves. No label comes from a request, so their number is fixed.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

use axum::http::StatusCode;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use strum::IntoStaticStr;

use crate::site::Site;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Route {
    Discovery,
    Revocations,
    VectorKeys,
    Card,
    KeyDirectory,
    SchemaPin,
    SchemaPinRevocations,
    Jwks,
    Token,
    Health,
    Other,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, prometheus_client::encoding::EncodeLabelSet)]
struct RequestLabels {
    route: &'static str,
    status: u16,
}

#[derive(Default)]
pub struct Metrics {
    requests: Family<RequestLabels, Counter>,
}

impl Metrics {
    pub fn count(&self, route: Route, status: StatusCode) {
        let labels = RequestLabels { route: route.into(), status: status.as_u16() };
        self.requests.get_or_create(&labels).inc();
    }

    /// The site keeps its own figures, so they are read at each scrape.
    pub fn render(&self, site: &Site, is_config_stale: bool) -> Result<String, fmt::Error> {
        let reloads = Family::<_, Counter>::default();
        for (outcome, count) in [("ok", &site.reloads), ("failed", &site.failed_reloads)] {
            reloads.get_or_create(&[("outcome", outcome)]).inc_by(count.load(Relaxed));
        }
        let mut registry = Registry::with_prefix("agentpin");
        registry.register("requests", "Requests answered", self.requests.clone());
        registry.register("reloads", "Changes to the files", reloads);
        let is_stale = ConstGauge::new(i64::from(is_config_stale || site.is_stale.load(Relaxed)));
        registry.register("files_refused", "1 while older files are served", is_stale);
        if let Some(list) = site.current().revocations {
            let updated = ConstGauge::new(list.parsed.updated_at().seconds());
            registry.register("revocations_updated_seconds", "The date of the list", updated);
        }
        let mut text = String::new();
        encode(&mut text, &registry).map(|()| text)
    }
}
