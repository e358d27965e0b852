//! One page with no script, which loads nothing.

use std::fmt::{self, Display, Write};
use std::path::Path;

use anyhow::{Result, ensure};
use pinproof_cli::files;
use pinproof_core::encoding::Printable;
use pinproof_intent::{IntentSource, Report, TimelineEntry};
use pinproof_io::fs::Permissions;

use super::Highlights;
use crate::judgement::Judgement;

const START: &str = "<!doctype html>";
const HEAD: &str = r#"<html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">"#;

pub fn write(
    path: &Path,
    trail: &Path,
    timeline: &[TimelineEntry],
    judgement: &Judgement,
) -> Result<()> {
    // The name of a trail or a key could be given by mistake.
    let can_overwrite =
        !path.is_file() || START.as_bytes().starts_with(&files::read(path, START.len() - 1)?);
    ensure!(can_overwrite, "{} exists and is not a page, so it is left alone", path.display());
    let (mut page, name) = (String::new(), trail.file_name().unwrap_or_default().to_string_lossy());
    render(&mut page, &name, timeline, judgement)?;
    files::replace(path, page.as_bytes(), Permissions::Private)
}

fn render(
    out: &mut String,
    name: &str,
    timeline: &[TimelineEntry],
    judgement: &Judgement,
) -> fmt::Result {
    let report = &judgement.report;
    let (highlights, verdict) = (Highlights::of(report), judgement.verdict());
    writeln!(out, "{START}\n{HEAD}\n<title>{}: {verdict}</title>", Text(name))?;
    writeln!(out, "<style>\n{}</style>", include_str!("page.css"))?;
    writeln!(out, r#"<header class="{verdict}"><h1>{}: {verdict}</h1>"#, Text(name))?;
    writeln!(out, "<p>{}</p><dl>", Text(&judgement.headline()))?;
    if let (goal, IntentSource::Declaration | IntentSource::Extracted) = report.intent() {
        writeln!(out, "<dt>Intent</dt><dd>{}</dd>", Text(goal))?;
    }
    report
        .agent()
        .iter()
        .try_for_each(|agent| writeln!(out, "<dt>Agent</dt><dd>{}</dd>", Text(agent)))?;
    for anchor in judgement.anchors() {
        writeln!(out, "<dt>Anchor</dt><dd>{}</dd>", Text(&anchor))?;
    }
    for warning in report.doubts().iter().chain(judgement.warnings()) {
        writeln!(out, "<dt>Warning</dt><dd>{}</dd>", Text(warning))?;
    }
    writeln!(out, "</dl></header>")?;
    for path in &highlights.paths {
        writeln!(out, r#"<h2>From a secret to the network</h2><ol class="path">"#)?;
        for &index in *path {
            let what = Text(&timeline[index].what);
            writeln!(out, r##"<li><a href="#step-{index}">Step {index}</a> {what}</li>"##)?;
        }
        writeln!(out, "</ol>")?;
    }
    violations(out, report, timeline.len())?;
    steps(out, timeline, &highlights)
}

fn violations(out: &mut String, report: &Report, steps: usize) -> fmt::Result {
    if report.violations().is_empty() {
        return Ok(());
    }
    writeln!(out, r#"<h2>Violations</h2><table id="violations">"#)?;
    writeln!(out, "<thead><tr><th>Step<th>Rule<th>Severity<th>What happened<th>Expected<tbody>")?;
    for violation in report.violations() {
        match violation.step_index {
            index if index < steps => {
                write!(out, r##"<tr><td><a href="#step-{index}">{index}</a>"##)?
            }
            index => write!(out, "<tr><td>{index}")?,
        }
        let (evidence, expected) = (Text(&violation.evidence), Text(&violation.expected));
        writeln!(
            out,
            "<td><code>{}</code><td>{}<td>{evidence}<td>{expected}",
            violation.check_id, violation.severity
        )?;
    }
    writeln!(out, "</table>")
}

fn steps(out: &mut String, timeline: &[TimelineEntry], highlights: &Highlights<'_>) -> fmt::Result {
    writeln!(out, r#"<h2>Timeline</h2><input type="checkbox" id="only">"#)?;
    writeln!(
        out,
        r#"<label for="only">Only the steps that break a rule or carry a secret out</label>"#
    )?;
    writeln!(
        out,
        r#"<table id="timeline"><thead><tr><th>Step<th>Time<th>What the agent did<tbody>"#
    )?;
    for (index, TimelineEntry { time, what, .. }) in timeline.iter().enumerate() {
        let broken = highlights.broken_at(index);
        let class = match (highlights.on_a_path.contains(&index), broken.is_empty()) {
            (true, _) => "leak",
            (false, false) => "broken",
            (false, true) => "plain",
        };
        write!(
            out,
            r#"<tr id="step-{index}" class="{class}"><td>{index}<td><time>{}</time><td>{}"#,
            Text(time),
            Text(what)
        )?;
        broken.iter().try_for_each(|violation| {
            write!(out, "<strong>{}: {}</strong>", violation.check_id, violation.title)
        })?;
        writeln!(out)?;
    }
    writeln!(out, "</table></html>")
}

/// Text that is HTML-escaped when displayed.
struct Text<'a>(&'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printable::new(self.0).cut(2000).to_string().chars().try_for_each(|c| match c {
            '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", u32::from(c)),
            c => f.write_char(c),
        })
    }
}
