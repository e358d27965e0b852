//! A signed audit report, against a key or a key ring.

use pinproof_core::encoding::Printable;
use pinproof_core::keys::KeyRing;
use pinproof_core::seal::{Rejection, Report};
use serde_json::Value;

use super::{Checked, Explanation, KeyFile, step};

pub(super) fn explain(file: &[u8], text: &str, files: &[KeyFile]) -> Checked {
    let [key] = files else { return Err("give one public key, or one key ring".into()) };
    if file.len() > Report::MAX_BYTES {
        return Err("it is over 64 MiB".into());
    }
    let ring = if key.has("keys") {
        key.read(KeyRing::from_jwks)?
    } else {
        // A bare key has no id of its own, so it takes the one that the report names.
        let json: Value =
            serde_json::from_str(text).map_err(|why| format!("it is not JSON: {why}"))?;
        KeyRing::of(json["kid"].as_str().unwrap_or("key"), key.ed25519()?)
            .map_err(|why| why.to_string())?
    };
    let format = step("Format", "ok", "it is a signed audit report");
    let report = match Report::verify(file, &ring) {
        Ok(report) => report,
        Err(why @ Rejection::ReportMalformed(_)) => return Err(why.to_string()),
        Err(why) => {
            let steps = vec![
                format,
                step("Signature", "failed", &why),
                step("Audit", "skipped", "not reached"),
            ];
            let headline = format!("Failed with {}: {why}.", why.code());
            return Ok(Explanation { verdict: "failed", headline, steps, notes: Vec::new() });
        }
    };
    let (kid, collection) =
        (Printable::quoted(report.kid()), Printable::quoted(report.collection()));
    let (verdict, status, word, outcome) = match report.is_intact() {
        true => ("verified", "ok", "Verified", "was intact"),
        false => ("failed", "failed", "Failed", "did not pass its audit"),
    };
    let audit = &report.to_json()["report"];
    let shown = |value: &Value| {
        Printable::new(&value.as_str().map_or_else(|| value.to_string(), Into::into))
            .cut(400)
            .to_string()
    };
    let list = |name: &str| audit[name].as_array().into_iter().flatten();
    let counts = format_args!(
        "{} of {} rows verified",
        shown(&audit["verified_ok"]),
        shown(&audit["total"])
    );
    let mut steps = vec![
        format,
        step(
            "Signature",
            "ok",
            format_args!("the key {kid} signed it, and says that it did at {}", report.signed_at()),
        ),
        step("Audit", status, counts),
    ];
    steps.extend(list("findings").map(|finding| {
        let row = finding["id"]
            .as_str()
            .map_or("The table".into(), |id| format!("Row {}", Printable::quoted(id)));
        step(
            row,
            "failed",
            format_args!("{}: {}", shown(&finding["code"]), shown(&finding["detail"])),
        )
    }));
    let headline = format!("{word}: the key {kid} signed that {collection} {outcome}.");
    let notes = list("not_checked")
        .map(|what| format!("the audit did not check {}", shown(what)))
        .collect();
    Ok(Explanation { verdict, headline, steps, notes })
}
