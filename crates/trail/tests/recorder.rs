//! The recorder, on real files.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::{Path, PathBuf};

use pinproof_core::keys::{PrivateKey, Signer};
use pinproof_core::trail::{Intent, WriteError};
use pinproof_intent::{Expected, Verdict, judge};
use pinproof_trail::{Error, Options, Recorder};
use serde_json::json;
use tempfile::TempDir;

fn key(seed: u8) -> PrivateKey {
    PrivateKey::from_seed(&[seed; 32])
}

fn options() -> Options {
    Options::default().intent(Intent::parse(br#"{"goal": "g"}"#).unwrap()).without_sync()
}

fn temp_path() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("run.jsonl");
    (folder, path)
}

fn verdict(path: &Path) -> Verdict {
    judge(&pinproof_trail::read(path, None).unwrap(), &Expected::default().key(key(1).public_key()))
        .verdict()
}

#[test]
fn threads_share_one_chain_and_a_second_recorder_is_refused() {
    let (_folder, path) = temp_path();
    let recorder = Recorder::open(&path, key(1), options()).unwrap();
    let work = || {
        (0..25).for_each(|_| {
            recorder.tool_end(recorder.tool_start("t", &json!({})).unwrap(), "ok").unwrap();
        })
    };
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(work))));
    assert!(matches!(Recorder::open(&path, key(1), options()), Err(Error::File { .. })));
    assert_eq!(recorder.close(None).unwrap().length(), 202);
    assert!(matches!(recorder.llm_start("late"), Err(Error::Closed)));
    assert_eq!(verdict(&path), Verdict::Verified);
}

#[test]
fn a_file_that_stops_at_any_byte_is_resumed_and_loses_nothing() {
    let (_folder, path) = temp_path();
    Recorder::open(&path, key(1), options()).unwrap().llm_start("grüße 😀").unwrap();
    let (whole, torn) = (fs::read(&path).unwrap(), path.with_added_extension("torn"));
    let emoji = whole.iter().position(|&byte| byte == 0xf0).unwrap();
    for length in
        (0..whole.len()).step_by(61).chain([1, emoji + 2, whole.len() - 2, whole.len() - 1])
    {
        fs::write(&path, &whole[..length]).unwrap();
        fs::write(&torn, "").unwrap();
        assert_eq!(verdict(&path), Verdict::Inconclusive);
        Recorder::open(&path, key(1), options()).unwrap().close(None).unwrap();
        let after_crash = Expected::default().key(key(1).public_key()).allow_gaps();
        let report = judge(&pinproof_trail::read(&path, None).unwrap(), &after_crash);
        assert_eq!(report.verdict(), Verdict::Verified, "{length}");
        let moved = fs::read(&torn).unwrap();
        let moved = moved.strip_suffix(b"\n").unwrap_or_default();
        let kept = whole[..length].strip_suffix(moved).unwrap();
        assert!(fs::read(&path).unwrap().starts_with(kept));
    }
}

#[test]
fn what_cannot_be_resumed_is_left_as_it_is() {
    let (folder, path) = temp_path();
    let kept = || options().checkpoint(folder.path().join("checkpoint"));
    Recorder::open(&path, key(1), kept()).unwrap().close(Some("done")).unwrap();
    let whole = fs::read_to_string(&path).unwrap();
    let refusal = |file: &str, seed, options| {
        fs::write(&path, file).unwrap();
        let error = Recorder::open(&path, key(seed), options).err().unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), file);
        error
    };
    let other = Options::default().intent(Intent::parse(br#"{"goal": "h"}"#).unwrap());
    assert!(matches!(refusal(&whole, 1, other), Error::OtherIntent));
    assert!(matches!(refusal(&whole, 2, kept()), Error::Write(WriteError::OtherKey)));
    assert!(matches!(
        refusal(&whole, 1, kept().credential("a.b.c")),
        Error::Write(WriteError::Credential(_))
    ));
    assert!(matches!(
        refusal(&whole.replace("done", "lied"), 1, kept()),
        Error::Write(WriteError::Damaged(_))
    ));
    assert!(matches!(refusal(whole.lines().next().unwrap(), 1, kept()), Error::RolledBack(_)));
    assert!(matches!(refusal("", 1, kept()), Error::RolledBack(_)));
    assert!(matches!(refusal("my notes", 1, options()), Error::Invalid { .. }));
}

#[test]
fn a_record_that_is_refused_or_has_nowhere_to_go_is_an_error() {
    let (_folder, path) = temp_path();
    let recorder = Recorder::open(&path, key(1), options()).unwrap();
    assert!(matches!(
        recorder.tool_start("t", &["no object"]),
        Err(Error::Write(WriteError::Invalid(_)))
    ));
    assert_eq!(recorder.rotate(key(2)).unwrap(), 1);
    let checkpoint = recorder.checkpoint().unwrap();
    recorder.llm_start("a").unwrap();
    assert_eq!(pinproof_trail::read(&path, None).unwrap().extends(&checkpoint), Ok(()));
    fs::write(&path, "").unwrap();
    assert!(matches!(recorder.llm_start("b"), Err(Error::File { .. })));
}
