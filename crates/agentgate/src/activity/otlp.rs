//! Sends events to an OpenTelemetry collector, as log records in OTLP's JSON over HTTP.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pinproof_core::encoding::Digest;
use pinproof_gate::Home;
use pinproof_io::fs::{self, Permissions};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName};
use serde_json::{Value, json};
use url::Url;

use super::{Event, Verdict, events};

const BATCH_EVENTS: usize = 1000;
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_STATE_BYTES: usize = 64 << 20;
/// OpenTelemetry's numbers for INFO, WARN and ERROR.
const SEVERITIES: [u8; 3] = [9, 13, 17];

/// For each trail, its size when it was last sent, and its next step.
type Progress = BTreeMap<PathBuf, (u64, usize)>;

/// Sends the events that this collector has not had yet, and gives their number.
pub async fn export(home: &Home, endpoint: &Url) -> Result<usize> {
    let mut url = endpoint.clone();
    if !url.path().ends_with("/v1/logs") {
        url.set_path(&format!("{}/v1/logs", endpoint.path().trim_end_matches('/')));
    }
    let folder = home.path().join("exports");
    fs::create_private_folder(&folder)?;
    let path = folder
        .join(hex::encode(&Digest::of(url.as_str().as_bytes()).as_bytes()[..16]))
        .with_extension("json");
    let _lock = fs::lock(&path.with_extension("lock"))?;
    let state =
        fs::read_if_present(&path, MAX_STATE_BYTES)?.map(|bytes| serde_json::from_slice(&bytes));
    let mut progress: Progress = state
        .transpose()
        .with_context(|| format!("cannot use {}", path.display()))?
        .unwrap_or_default();

    let (client, headers, mut count) = (crate::mcp::remote::client()?, headers()?, 0);
    for file in home.trails()? {
        let (size, (sent_size, mut next)) =
            (file.path.metadata()?.len(), progress.get(&file.path).copied().unwrap_or_default());
        if size == sent_size {
            continue;
        }
        let new = Vec::from_iter(
            events(&file)
                .into_iter()
                .filter(|event| event.step >= next || event.verdict == Verdict::Damaged),
        );
        for batch in new.chunks(BATCH_EVENTS) {
            let request = client
                .post(url.clone())
                .headers(headers.clone())
                .header(CONTENT_TYPE, "application/json")
                .timeout(TIMEOUT);
            let status = request
                .body(body(batch).to_string())
                .send()
                .await
                .map_err(reqwest::Error::without_url)
                .context("cannot reach the collector")?
                .status();
            ensure!(status.is_success(), "the collector answered {status}");
            (count, next) = (
                count + batch.len(),
                batch.iter().map(|event| event.step + 1).fold(next, usize::max),
            );
        }
        progress.insert(file.path, (size, next));
        fs::replace(&path, &serde_json::to_vec(&progress)?, Permissions::Private)?;
    }
    Ok(count)
}

/// Those of `OTEL_EXPORTER_OTLP_HEADERS`, as every exporter reads them.
fn headers() -> Result<HeaderMap> {
    let given = std::env::var("OTEL_EXPORTER_OTLP_HEADERS").unwrap_or_default();
    let header = |pair: &str| {
        let (name, value) = pair.split_once('=')?;
        let value = Vec::from_iter(percent_encoding::percent_decode_str(value.trim()));
        Some((HeaderName::try_from(name.trim()).ok()?, value.try_into().ok()?))
    };
    let pairs = given.split(',').filter(|pair| !pair.trim().is_empty());
    pairs
        .map(header)
        .collect::<Option<_>>()
        .context("OTEL_EXPORTER_OTLP_HEADERS is not a list of NAME=VALUE")
}

fn body(events: &[Event]) -> Value {
    let text = |(key, value): (&str, &str)| json!({"key": key, "value": {"stringValue": value}});
    let record = |event: &Event| {
        let nanoseconds = chrono::DateTime::parse_from_rfc3339(&event.time)
            .ok()
            .and_then(|time| time.timestamp_nanos_opt());
        let (verdict, trail) = (event.verdict.to_string(), event.trail.to_string_lossy());
        let [info, warning, error] = SEVERITIES;
        let named = [
            ("gen_ai.agent.id", &*event.agent),
            ("gen_ai.tool.name", &event.tool),
            ("agentgate.server", &event.server),
            ("agentgate.verdict", &verdict),
            ("agentgate.trail", &trail),
        ];
        let step = json!({"key": "agentgate.step", "value": {"intValue": event.step.to_string()}});
        // A call's arguments are the user's data, and stay in the trail.
        let has_arguments = matches!(event.verdict, Verdict::Allowed | Verdict::Waiting)
            && event.tool != super::CONNECTION;
        json!({
            "timeUnixNano": nanoseconds.unwrap_or_default().to_string(),
            "eventName": "agentgate.decision",
            "severityNumber": match event.verdict {
                Verdict::Allowed | Verdict::Waiting => info,
                Verdict::Refused | Verdict::Withheld => warning,
                Verdict::Damaged => error,
            },
            "body": {"stringValue": if has_arguments { &verdict } else { &event.detail }},
            "attributes": Vec::from_iter(named.into_iter().map(text).chain([step])),
        })
    };
    let logs = json!({"scope": {"name": "agentgate", "version": env!("CARGO_PKG_VERSION")}, "logRecords": Vec::from_iter(events.iter().map(record))});
    json!({"resourceLogs": [{"resource": {"attributes": [text(("service.name", "agentgate"))]}, "scopeLogs": [logs]}]})
}
