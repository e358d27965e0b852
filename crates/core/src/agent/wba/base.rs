//! The signature base of RFC 9421 §2.5. Signer and verifier both build it here.

use sfv::{Dictionary, FieldType, InnerList, Item, ListEntry, Parser};
use url::form_urlencoded;

use super::HttpRequest;
use crate::encoding::Printable;

/// No honest signature covers more, and each costs a pass over the headers.
const MAX_COMPONENTS: usize = 64;

/// A header that is a structured dictionary. An absent one is empty.
pub(super) fn dictionary(request: &HttpRequest, name: &str) -> Result<Dictionary, String> {
    let value = request.joined(name).unwrap_or_default();
    Parser::new(&value).parse().map_err(|error| format!("the header {name} is malformed: {error}"))
}

pub(super) fn name(component: &Item) -> &str {
    component.bare_item.as_string().map_or("", |name| name.as_str())
}

pub(super) fn text<'a>(parameters: &'a sfv::Parameters, key: &str) -> Option<&'a str> {
    Some(parameters.get(key)?.as_string()?.as_str())
}

/// The bytes that the signature with these components and parameters is over.
///
/// For a directory's proof, `message` has the authority of the request and the headers of the response.
pub(super) fn build(message: &HttpRequest, input: &InnerList) -> Result<Vec<u8>, String> {
    if input.items.len() > MAX_COMPONENTS {
        return Err(format!("it covers over {MAX_COMPONENTS} components"));
    }
    let mut base = Vec::new();
    for (index, component) in input.items.iter().enumerate() {
        let id = component.serialize();
        let fault =
            |problem: &str| format!("the component {} {problem}", Printable::new(&id).cut(80));
        if input.items[..index].contains(component) {
            return Err(fault("is repeated"));
        }
        let value = value(message, component).map_err(fault)?;
        // A line end would let one component pose as two.
        if !value.iter().all(|&byte| matches!(byte, b' '..=b'~' | b'\t')) {
            return Err(fault("is not printable ASCII"));
        }
        base.extend([id.as_bytes(), b": ", &value, b"\n"].concat());
    }
    base.extend(b"\"@signature-params\": ");
    base.extend(member(&input.clone().into()).into_bytes());
    Ok(base)
}

/// A dictionary's member, or a signature's input, as its header spells it.
pub(super) fn member(entry: &ListEntry) -> String {
    vec![entry.clone()].serialize().unwrap_or_default()
}

fn value(message: &HttpRequest, component: &Item) -> Result<Vec<u8>, &'static str> {
    let parameters: Vec<_> = component.params.keys().map(|key| key.as_str()).collect();
    let given = |key| text(&component.params, key).ok_or("has a parameter that is not a string");
    let derived = match (name(component), &parameters[..]) {
        ("@method", []) => message.method().into(),
        ("@authority", [] | ["req"]) => message.authority().into(),
        ("@scheme", []) => message.scheme().into(),
        ("@path", []) => message.path().into(),
        ("@query", []) => format!("?{}", message.query().unwrap_or_default()),
        ("@request-target", []) => message.target().into(),
        ("@target-uri", []) => {
            format!("{}://{}{}", message.scheme(), message.authority(), message.target())
        }
        ("@query-param", ["name"]) => query_parameter(message, given("name")?)?,
        (name, _) if name.is_empty() || name.starts_with('@') => return Err("is not supported"),
        (name, []) => return message.joined(name).ok_or("is not in the message"),
        (name, ["key"]) => {
            let members = dictionary(message, name).map_err(|_| "is not a dictionary")?;
            member(members.get(given("key")?).ok_or("is not in the message")?)
        }
        _ => return Err("has a parameter that is not supported"),
    };
    Ok(derived.into_bytes())
}

fn query_parameter(message: &HttpRequest, name: &str) -> Result<String, &'static str> {
    let pairs = form_urlencoded::parse(message.query().unwrap_or_default().as_bytes());
    let mut values = pairs.filter(|(own, _)| percent_encoded(own) == name);
    match (values.next(), values.next()) {
        (Some((_, value)), None) => Ok(percent_encoded(&value)),
        _ => Err("is not in the query exactly once"),
    }
}

/// Whether `input` has a `@query-param` for each parameter of the query.
pub(super) fn covers_each_parameter(message: &HttpRequest, input: &InnerList) -> bool {
    let is_covered = |wanted: &str| {
        input.items.iter().any(|component| {
            name(component) == "@query-param" && text(&component.params, "name") == Some(wanted)
        })
    };
    let mut pairs = form_urlencoded::parse(message.query().unwrap_or_default().as_bytes());
    pairs.all(|(name, _)| is_covered(&percent_encoded(&name)))
}

/// As form data is, except that a space is `%20`.
pub(super) fn percent_encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}
