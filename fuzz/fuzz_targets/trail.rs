//! A trail; and after a zero byte, a checkpoint or openings. A fuzzer cannot sign, so the payloads of
//! its lines are also signed for it, to reach the rules.

#![no_main]

use std::sync::{Arc, LazyLock};

use pinproof_core::encoding::Printable;
use pinproof_core::keys::PrivateKey;
use pinproof_core::trail::{Checkpoint, Entry, Openings, Stamp, Trail, Writer};
use pinproof_fuzz::{halves, ok};
use pinproof_intent::Expected;
use serde_json::Value;

static KEY: LazyLock<Arc<PrivateKey>> = LazyLock::new(|| PrivateKey::from_seed(&[7; 32]).into());

fn judge(trail: &Trail, expected: &Expected) {
    let report = pinproof_intent::judge(trail, expected);
    let texts = report
        .violations()
        .iter()
        .flat_map(|violation| [&violation.evidence, &violation.expected, &violation.actual]);
    let timeline = pinproof_intent::timeline(trail, &report);
    for text in texts.chain(report.warnings()).chain(timeline.iter().map(|event| &event.what)) {
        assert!(!text.contains(Printable::escapes), "{text:?}");
    }
}

fn signed(file: &[u8]) -> String {
    let empty = Trail::read(b"", &Openings::default()).unwrap();
    let (mut writer, mut lines) = (Writer::new(&empty, KEY.clone(), &[]).unwrap(), String::new());
    for line in file.split(|&byte| byte == b'\n') {
        let Ok(Value::Object(mut record)) = serde_json::from_slice(line) else { continue };
        let kind = record.get("kind").and_then(|kind| kind.as_str()?.parse().ok());
        let Some((kind, Value::Object(mut payload))) = kind.zip(record.remove("payload")) else {
            continue;
        };
        payload.remove("pinproof");
        let entry = Entry::Step { kind, payload: &Value::from(payload).to_string(), answers: None };
        if let Some(written) = ok(writer.write(entry, &Stamp { micros: 0, random: [0; 32] })) {
            lines += &written.line;
            writer = written.next;
        }
    }
    lines
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (file, beside) = halves(data);
    let openings = ok(Openings::parse(beside)).unwrap_or_default();
    let expected =
        ok(Checkpoint::parse(beside)).into_iter().fold(Expected::default(), Expected::checkpoint);
    ok(Trail::read(file, &openings)).iter().for_each(|trail| judge(trail, &expected));
    let trail = Trail::read(signed(file).as_bytes(), &openings).unwrap();
    assert_eq!(trail.damage(), None);
    judge(&trail, &expected);
});
