//! The texts that hide in a text under base64, hex and URL encoding.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{GeneralPurpose, general_purpose::NO_PAD};
use percent_encoding::percent_decode_str;

/// How many encodings are taken off, one within another.
const DEPTH: usize = 3;
/// Fewer printable bytes than this come about by chance.
pub(super) const SHORTEST: usize = 8;

const BASE64: GeneralPurpose =
    GeneralPurpose::new(&STANDARD, NO_PAD.with_decode_allow_trailing_bits(true));

/// Whether `test` holds for `text`, or for anything that it decodes to.
pub fn any_reading(text: &str, test: &mut dyn FnMut(&str) -> bool) -> bool {
    search(text, DEPTH, test)
}

fn search(text: &str, depth: usize, test: &mut dyn FnMut(&str) -> bool) -> bool {
    let decoders = [from_base64, from_hex, from_url, from_form].into_iter().filter(|_| depth > 0);
    let mut decoded = decoders.map(|decode| decode(text)).filter(|it| !it.is_empty() && it != text);
    test(text) || decoded.any(|inner| search(&inner, depth - 1, test))
}

fn from_url(text: &str) -> String {
    if text.contains('%') {
        percent_decode_str(text).decode_utf8_lossy().into()
    } else {
        String::new()
    }
}

fn from_form(text: &str) -> String {
    match text.contains('+') {
        true => percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into(),
        false => String::new(),
    }
}

fn from_base64(text: &str) -> String {
    let digit = |byte: u8| match byte {
        b'-' => Some(b'+'),
        b'_' => Some(b'/'),
        _ => (byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/')).then_some(byte),
    };
    // One digit left over holds no whole byte.
    let decode =
        |run: &[u8]| BASE64.decode(&run[..run.len() - usize::from(run.len() % 4 == 1)]).ok();
    decode_runs(text, digit, b"\r\n", (4, 3), decode)
}

fn from_hex(text: &str) -> String {
    let digit = |byte: u8| byte.is_ascii_hexdigit().then_some(byte);
    decode_runs(text, digit, b"\r\n :", (2, 1), |run| hex::decode(&run[..run.len() & !1]).ok())
}

/// Decodes each run of digits from every offset within a group, since other text may lead into it.
fn decode_runs(
    text: &str,
    digit: impl Fn(u8) -> Option<u8>,
    ignored: &[u8],
    (digits, bytes): (usize, usize),
    decode: impl Fn(&[u8]) -> Option<Vec<u8>>,
) -> String {
    let (mut found, mut run) = (String::new(), Vec::new());
    for byte in text.bytes().chain([0]) {
        match digit(byte) {
            Some(digit) => run.push(digit),
            None if ignored.contains(&byte) => {}
            None => {
                let offsets = (0..digits)
                    .filter(|offset| run.len() * bytes >= SHORTEST * digits + offset * bytes);
                offsets
                    .filter_map(|offset| decode(&run[offset..]))
                    .for_each(|it| keep_text(&it, &mut found));
                run.clear();
            }
        }
    }
    found
}

fn keep_text(decoded: &[u8], found: &mut String) {
    let is_noise = |c: char| c.is_control() && !matches!(c, '\t' | '\n' | '\r');
    let chunks = decoded.utf8_chunks().map(|chunk| chunk.valid()).filter(|it| it.len() >= SHORTEST);
    for part in chunks.flat_map(|it| it.split(is_noise)).filter(|part| part.len() >= SHORTEST) {
        // Not a line feed, which would join two runs of digits.
        found.extend([part, "\0"]);
    }
}
