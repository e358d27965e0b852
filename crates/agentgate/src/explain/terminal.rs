use std::io;

use pinproof_cli::output::say;
use pinproof_core::encoding::Printable;
use pinproof_intent::{IntentSource, TimelineEntry};

use super::Highlights;
use crate::judgement::Judgement;

const MAX_VIOLATIONS: usize = 100;

pub fn verdict(judgement: &Judgement) -> io::Result<()> {
    let report = &judgement.report;
    say(judgement.headline())?;
    match report.intent() {
        (_, IntentSource::None) => {}
        (goal, source) => say(format_args!("  intent  {} ({source})", Printable::quoted(goal)))?,
    }
    report.agent().iter().try_for_each(|agent| say(format_args!("  agent   {agent}")))?;
    judgement.anchors().iter().try_for_each(|anchor| say(format_args!("  anchor  {anchor}")))?;
    for violation in report.violations().iter().take(MAX_VIOLATIONS) {
        say(format_args!(
            "  step {} [{}, {}] {}",
            violation.step_index, violation.check_id, violation.severity, violation.evidence
        ))?;
    }
    if let Some(more @ 1..) = report.violations().len().checked_sub(MAX_VIOLATIONS) {
        say(format_args!("  and {more} more, which --json lists"))?;
    }
    let mut warnings = judgement.other_doubts().chain(judgement.warnings());
    warnings.try_for_each(|warning| say(format_args!("warning: {warning}")))
}

pub fn explain(timeline: &[TimelineEntry], judgement: &Judgement) -> io::Result<()> {
    let (highlights, width) = (Highlights::of(&judgement.report), timeline.len().to_string().len());
    say("Timeline")?;
    for (index, entry) in timeline.iter().enumerate() {
        let mark = if highlights.on_a_path.contains(&index) { '*' } else { ' ' };
        say(format_args!("{mark} {index:>width$}  {}  {}", entry.time, entry.what))?;
        for violation in highlights.broken_at(index) {
            say(format_args!("  {:width$}  ^ {}: {}", "", violation.check_id, violation.title))?;
        }
    }
    for path in &highlights.paths {
        say("")?;
        say("From a secret to the network")?;
        for (hop, &index) in path.iter().enumerate() {
            let arrow = if hop == 0 { "  " } else { "->" };
            say(format_args!("  {arrow} {index:>width$}  {}", timeline[index].what))?;
        }
    }
    say("")?;
    verdict(judgement)
}
