//! The bytes that a signature over a document, or over several fields, is made of.

use serde_json::Value;

use super::DocumentError;
use super::json::{Charset, push_string};

/// AgentPin 0.4 §14.7: the context, a zero byte, then each field after its length.
pub(crate) fn frame(context: &str, fields: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let length: usize = fields.iter().map(|field| 4 + field.as_ref().len()).sum();
    let mut bytes = Vec::with_capacity(context.len() + 1 + length);
    push_frame(&mut bytes, context, fields.iter().map(AsRef::as_ref));
    bytes
}

#[inline]
pub(crate) fn push_frame<'a>(
    out: &mut Vec<u8>,
    context: &str,
    fields: impl IntoIterator<Item = &'a [u8]>,
) {
    out.extend_from_slice(context.as_bytes());
    out.push(0);
    for field in fields {
        // Every document is far below 4 GiB.
        out.extend_from_slice(&(field.len() as u32).to_be_bytes());
        out.extend_from_slice(field);
    }
}

/// AgentPin 0.4 §4.10.3: no outer `signature`, names sorted at every depth, no space, and no null
/// members.
#[cfg(feature = "agent")]
pub(crate) fn without_nulls(document: &Value) -> String {
    let mut out = String::new();
    push(&mut out, document, Some("signature"), |value| !value.is_null());
    out
}

/// All of `document`, with any `signature`: without its null members, and with them.
#[cfg(feature = "agent")]
pub(crate) fn whole(document: &Value) -> [String; 2] {
    [(|value| !value.is_null()) as fn(&Value) -> bool, |_| true].map(|keeps| {
        let mut out = String::new();
        push(&mut out, document, None, keeps);
        out
    })
}

/// The form of our own documents, in which null members are signed too.
pub(crate) fn exact(document: &Value) -> Result<String, DocumentError> {
    if has_fraction(document) {
        return Err(DocumentError::whole("it holds a number that is not an integer"));
    }
    let mut out = String::new();
    push(&mut out, document, Some("signature"), |_| true);
    Ok(out)
}

/// Implementations spell floats differently.
fn has_fraction(value: &Value) -> bool {
    match value {
        Value::Number(number) => !number.is_i64(),
        Value::Array(items) => items.iter().any(has_fraction),
        Value::Object(members) => members.values().any(has_fraction),
        _ => false,
    }
}

fn push(out: &mut String, value: &Value, left_out: Option<&str>, keeps: fn(&Value) -> bool) {
    match value {
        Value::Object(members) => {
            let is_signed =
                |(name, value): &(&String, &Value)| keeps(value) && left_out != Some(name);
            let mut members: Vec<_> = members.iter().filter(is_signed).collect();
            members.sort_by_key(|&(name, _)| name);
            out.push('{');
            for (index, (name, value)) in members.into_iter().enumerate() {
                out.push_str(if index == 0 { "" } else { "," });
                push_string(out, name, Charset::Utf8);
                out.push(':');
                push(out, value, None, keeps);
            }
            out.push('}');
        }
        Value::Array(items) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { "," });
                push(out, item, None, keeps);
            }
            out.push(']');
        }
        other => out.push_str(&other.to_string()),
    }
}

#[cfg(all(test, feature = "agent"))]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_outer_signature_is_left_out_of_both_forms() {
        let document =
            json!({"z": [null, {"signature": "é\n", "a": null}], "signature": "x", "b": 1});
        assert_eq!(without_nulls(&document), r#"{"b":1,"z":[null,{"signature":"é\n"}]}"#);
        assert_eq!(exact(&document).unwrap(), r#"{"b":1,"z":[null,{"a":null,"signature":"é\n"}]}"#);
    }
}
