//! A trail, against its first key, and any checkpoints and openings.

use pinproof_bindings::portable::trail::read;
use pinproof_core::encoding::decode_text;
use pinproof_core::trail::Checkpoint;
use pinproof_intent::{Expected, Verdict, Violation, judge, timeline};

use super::{Checked, Explanation, KeyFile, step};

pub(super) fn explain(file: &[u8], files: &[KeyFile], allows_gaps: bool) -> Checked {
    let (openings, others): (Vec<_>, Vec<_>) = files.iter().partition(|file| is_openings(file));
    let (checkpoints, keys): (Vec<_>, Vec<_>) =
        others.into_iter().partition(|file| file.json.is_object());
    if openings.len() > 1 {
        return Err("give one file of openings".into());
    }
    let [key] = keys[..] else { return Err("give the one public key that it starts under".into()) };
    let mut expected = Expected::default().key(key.ed25519()?);
    if allows_gaps {
        expected = expected.allow_gaps();
    }
    for checkpoint in checkpoints {
        let parse =
            |file: &[u8]| Checkpoint::parse(file).map_err(|why| format!("not a checkpoint: {why}"));
        expected = expected.checkpoint(checkpoint.read(parse)?);
    }
    let trail = read(file, openings.first().map(|file| &file.bytes[..]))
        .map_err(|failure| failure.message)?;
    let report = judge(&trail, &expected);
    let mut rows = Vec::new();
    for (index, entry) in timeline(&trail, &report).into_iter().enumerate() {
        rows.push((
            (index, 0),
            step(
                format_args!("Step {index}"),
                "ok",
                format_args!("{}: {}", entry.time, entry.what),
            ),
        ));
    }
    for Violation { step_index, check_id, title, evidence, .. } in report.violations() {
        if let Some(((_, 0), judged)) = rows.get_mut(*step_index) {
            judged["status"] = "failed".into();
        }
        let detail = format_args!("{check_id}, {title}: {evidence}");
        rows.push(((*step_index, 1), step(format_args!("Step {step_index}"), "failed", detail)));
    }
    rows.sort_by_key(|&(position, _)| position);
    let verdict = match report.verdict() {
        Verdict::Verified => "verified",
        Verdict::Failed => "failed",
        Verdict::Inconclusive => "inconclusive",
    };
    let notes = [report.doubts(), report.warnings()].concat();
    let steps = rows.into_iter().map(|(_, step)| step).collect();
    Ok(Explanation { verdict, headline: report.headline(), steps, notes })
}

fn is_openings(file: &KeyFile) -> bool {
    decode_text(&file.bytes).is_ok_and(|text| text.trim_start().starts_with("{\"salt\":"))
}
