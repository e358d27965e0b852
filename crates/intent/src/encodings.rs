//! Finds text that is hidden under base64, hex or URL encoding.

use std::sync::LazyLock;

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{GeneralPurpose, general_purpose::NO_PAD};
use percent_encoding::percent_decode_str;

/// How many encodings are taken off, one within another.
const DEPTH: usize = 3;
/// Fewer printable bytes than this come about by chance.
pub(crate) const MIN_LENGTH: usize = 8;

const BASE64: GeneralPurpose =
    GeneralPurpose::new(&STANDARD, NO_PAD.with_decode_allow_trailing_bits(true));

/// Whether `test` holds for `text`, or for anything that it decodes to.
pub fn any_decoding(text: &str, test: &mut dyn FnMut(&str) -> bool) -> bool {
    search(text, DEPTH, test)
}

/// What the base64 in `text` decodes to, and what the hex does.
pub fn decodings(text: &str) -> [String; 2] {
    [from_base64(text), from_hex(text)]
}

fn search(text: &str, depth: usize, test: &mut dyn FnMut(&str) -> bool) -> bool {
    let decoders = [from_base64, from_hex, from_url, from_form].into_iter().filter(|_| depth > 0);
    let mut decoded = decoders
        .map(|decode| decode(text))
        .filter(|decoded| !decoded.is_empty() && decoded != text);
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

/// For each byte, the digit that it stands for or else zero; and whether it counts at all.
type Digits = [(u8, bool); 256];

fn digits(ignored: &[u8], digit: fn(u8) -> Option<u8>) -> Digits {
    std::array::from_fn(|byte| (digit(byte as u8).unwrap_or(0), !ignored.contains(&(byte as u8))))
}

fn from_base64(text: &str) -> String {
    static DIGITS: LazyLock<Digits> = LazyLock::new(|| {
        digits(b"\r\n", |byte| match byte {
            b'-' => Some(b'+'),
            b'_' => Some(b'/'),
            _ => (byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/')).then_some(byte),
        })
    });
    // One digit left over holds no whole byte.
    let decode =
        |run: &[u8]| BASE64.decode(&run[..run.len() - usize::from(run.len() % 4 == 1)]).ok();
    decode_runs(text, &DIGITS, (4, 3), decode)
}

fn from_hex(text: &str) -> String {
    static DIGITS: LazyLock<Digits> =
        LazyLock::new(|| digits(b"\r\n :", |byte| byte.is_ascii_hexdigit().then_some(byte)));
    decode_runs(text, &DIGITS, (2, 1), |run| hex::decode(&run[..run.len() & !1]).ok())
}

/// Decodes each run of digits from every offset within a group, since other text may lead into it.
fn decode_runs(
    text: &str,
    table: &Digits,
    (digits, bytes): (usize, usize),
    decode: impl Fn(&[u8]) -> Option<Vec<u8>>,
) -> String {
    // Prose changes between digits and other bytes too often for a branch to be foreseen. So the digits
    // are gathered with none.
    let (mut found, mut kept) = (String::new(), vec![0; text.len() + 1]);
    let (mut start, mut end) = (0, 0);
    for byte in text.bytes().chain([0]) {
        let (digit, counts) = table[usize::from(byte)];
        let ends_run = counts & (digit == 0);
        if ends_run & ((end - start) * bytes >= MIN_LENGTH * digits) {
            let run = &kept[start..end];
            let offsets = (0..digits)
                .filter(|offset| run.len() * bytes >= MIN_LENGTH * digits + offset * bytes);
            offsets
                .filter_map(|offset| decode(&run[offset..]))
                .for_each(|decoded| keep_text(&decoded, &mut found));
        }
        kept[end] = digit;
        end += usize::from(digit != 0);
        start = if ends_run { end } else { start };
    }
    found
}

fn keep_text(decoded: &[u8], found: &mut String) {
    let is_noise = |c: char| c.is_control() && !matches!(c, '\t' | '\n' | '\r');
    let chunks = text_spans(decoded)
        .into_iter()
        .flat_map(<[u8]>::utf8_chunks)
        .map(|chunk| chunk.valid())
        .filter(|valid| valid.len() >= MIN_LENGTH);
    for part in
        chunks.flat_map(|valid| valid.split(is_noise)).filter(|part| part.len() >= MIN_LENGTH)
    {
        // Not a line feed, which would join two runs of digits.
        found.extend([part, "\0"]);
    }
}

/// The long parts of `bytes` in which no pair of neighbours rules out text. Noise has few, and is slow to read as UTF-8.
fn text_spans(bytes: &[u8]) -> Vec<&[u8]> {
    let (mut found, mut start, mut last) = (Vec::new(), 0, 0_u8);
    for (at, &byte) in bytes.iter().chain(&[0]).enumerate() {
        let is_control = (byte < b' ') & (byte != b'\t') & (byte != b'\n') & (byte != b'\r');
        let continues = byte & 0xc0 == 0x80;
        let is_out = is_control | (continues & (last < 0x80));
        let breaks = is_out | (!continues & (last >= 0xc0));
        if breaks & (at - start >= MIN_LENGTH) {
            found.push(&bytes[start..at]);
        }
        start = if breaks { at + usize::from(is_out) } else { start };
        last = byte;
    }
    found
}

#[test]
fn passing_over_noise_loses_no_text() {
    let mut noise = vec![0; 1 << 18];
    blake3::Hasher::new().finalize_xof().fill(&mut noise);
    let pieces: [&[u8]; 8] =
        [b"word", b" ", "é".as_bytes(), "€".as_bytes(), b"\n", b"\0", b"\xc3", b"\xa9"];
    let mixed =
        Vec::from_iter(noise.iter().flat_map(|&byte| pieces[usize::from(byte % 8)]).copied());
    for bytes in [noise, mixed] {
        let is_noise = |c: char| c.is_control() && !"\t\n\r".contains(c);
        let parts = bytes.utf8_chunks().flat_map(|valid| valid.valid().split(is_noise));
        let (plain, mut quick) = (
            String::from_iter(
                parts.filter(|part| part.len() >= MIN_LENGTH).flat_map(|part| [part, "\0"]),
            ),
            String::new(),
        );
        keep_text(&bytes, &mut quick);
        assert!(!plain.is_empty() && quick == plain);
    }
}
