//! A trail that has rolled over, verified one file at a time.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use pinproof_core::trail::{Checkpoint, Trail};
use pinproof_intent::{Expected, Report, judge};

/// Adds every file before and after `trail` to its report. At most three are in memory at once.
pub fn include_others(path: &Path, trail: &Trail, expected: &Expected, report: &mut Report) {
    // Nothing that a stranger signed says which files to open.
    if report.judged_steps() == 0 {
        return;
    }
    let own_name = path.file_name().unwrap_or_default().to_string_lossy();
    for is_forwards in [false, true] {
        let mut last: Option<(String, Trail)> = None;
        loop {
            let (known_name, known) =
                last.as_ref().map_or((&*own_name, trail), |(name, trail)| (name, trail));
            let name = if is_forwards {
                known.next_file()
            } else {
                known.previous_file().map(|(name, _)| name)
            };
            let Some(name) = name.map(String::from) else { break };
            let other = read(path, &name).and_then(|other| {
                let (earlier, later) = if is_forwards { (known, &other) } else { (&other, known) };
                check_link(earlier, later)
                    .with_context(|| format!("it does not join {known_name}"))
                    .map(|()| other)
            });
            match other {
                Ok(other) => {
                    report.include(&name, Ok(&judge(&other, expected)));
                    last = Some((name, other));
                }
                Err(why) => break report.include(&name, Err(&format!("{why:#}"))),
            }
        }
    }
}

/// Whether the file after `trail` is there, and the one before it is whole.
pub fn check_neighbours(path: &Path, trail: &Trail) -> Result<()> {
    if let Some(name) = trail.next_file() {
        ensure!(path.with_file_name(name).is_file(), "it goes on in {name}, which is missing");
    }
    trail.previous_file().map_or(Ok(()), |(name, _)| {
        let joined = read(path, name).and_then(|earlier| check_link(&earlier, trail));
        joined.with_context(|| format!("it does not join {name}"))
    })
}

fn read(beside: &Path, name: &str) -> Result<Trail> {
    let path = beside.with_file_name(name);
    ensure!(
        Path::new(name).file_name().is_some_and(|file| file == name),
        "that is no name of a file"
    );
    ensure!(path.is_file(), "it is missing");
    Ok(pinproof_trail::read(&path, None)?)
}

/// The later file holds the hash of the earlier one, so no chain of files can be a loop.
fn check_link(earlier: &Trail, later: &Trail) -> Result<()> {
    let (_, checkpoint) = later.previous_file().context("the later file names no earlier one")?;
    let checkpoint = Checkpoint::parse(checkpoint.as_bytes())?;
    earlier.extends(&checkpoint)?;
    ensure!(
        checkpoint.length() == earlier.length() as u64,
        "the earlier file has records after the roll-over"
    );
    Ok(())
}
