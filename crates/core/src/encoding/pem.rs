use std::borrow::Cow;

use zeroize::{Zeroize, Zeroizing};

use super::decode_text;

/// The first block with one of the `wanted` labels, freed of what editors add: PEM parsers are
/// strict. The error is the label of the file's first block, if it has one.
pub fn block(file: &[u8], wanted: &[&str]) -> Result<Zeroizing<String>, Option<String>> {
    let text = decode_text(file).map_err(|_| None)?;
    let lines = || text.split(['\r', '\n']).map(str::trim).filter(|line| !line.is_empty());
    // Room for all of it, so that growing leaves no copy of a secret behind.
    let mut block = Zeroizing::new(String::with_capacity(text.len() + 1));
    for line in lines().skip_while(|line| label(line).is_none_or(|found| !wanted.contains(&found)))
    {
        block.extend([line, "\n"]);
        if line.starts_with("-----END") {
            break;
        }
    }
    let outcome =
        if block.is_empty() { Err(lines().find_map(label).map(String::from)) } else { Ok(block) };
    if let Cow::Owned(mut copy) = text {
        copy.zeroize();
    }
    outcome
}

fn label(line: &str) -> Option<&str> {
    let label = line.strip_prefix("-----BEGIN ")?.strip_suffix("-----")?;
    // A key pasted on one line also ends in dashes, and its body must not reach a message.
    (!label.contains('-')).then_some(label)
}
