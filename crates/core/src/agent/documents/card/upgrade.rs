//! An A2A 0.3 card in the members of 1.0, as the official SDK reads it before it checks a signature.
//!
//! A member that is not carried over stays where it was, so that it is reported as left out.

use serde_json::{Map, Value, json};

type Members = Map<String, Value>;

/// Each `type` of security scheme, and the member that holds such a scheme in 1.0.
const SCHEMES: [(&str, &str); 5] = [
    ("apiKey", "apiKeySecurityScheme"),
    ("http", "httpAuthSecurityScheme"),
    ("oauth2", "oauth2SecurityScheme"),
    ("openIdConnect", "openIdConnectSecurityScheme"),
    ("mutualTLS", "mtlsSecurityScheme"),
];
/// 1.0 has one flow to a scheme. The SDK keeps the first of these.
const FLOWS: [&str; 4] = ["authorizationCode", "clientCredentials", "implicit", "password"];

pub(super) fn upgrade(card: &mut Members) {
    extended_card(card);
    interfaces(card);
    requirements(card);
    if let Some(Value::Array(skills)) = card.get_mut("skills") {
        skills.iter_mut().filter_map(Value::as_object_mut).for_each(requirements);
    }
    if let Some(Value::Object(schemes)) = card.get_mut("securitySchemes") {
        schemes.values_mut().filter_map(Value::as_object_mut).for_each(scheme);
    }
}

fn extended_card(card: &mut Members) {
    const OLD: &str = "supportsAuthenticatedExtendedCard";
    let Some(is_supported) = card.get(OLD).and_then(Value::as_bool) else { return };
    if is_supported {
        match card.entry("capabilities").or_insert_with(|| json!({})).as_object_mut() {
            Some(capabilities) if !capabilities.contains_key("extendedAgentCard") => {
                capabilities.insert("extendedAgentCard".into(), Value::Bool(true));
            }
            _ => return,
        }
    }
    card.shift_remove(OLD);
}

fn interfaces(card: &mut Members) {
    let has_url = card.get("url").and_then(Value::as_str).is_some_and(|url| !url.is_empty());
    if !has_url || card.contains_key("supportedInterfaces") {
        return;
    }
    let version = card.shift_remove("protocolVersion").unwrap_or_else(|| json!("0.3.0"));
    let interface = |url: Option<Value>, binding: Option<Value>| json!({"url": url, "protocolBinding": binding, "protocolVersion": version});
    let binding = card.shift_remove("preferredTransport").unwrap_or_else(|| json!("JSONRPC"));
    let mut interfaces = vec![interface(card.shift_remove("url"), Some(binding))];
    if let Some(Value::Array(others)) = card.get_mut("additionalInterfaces") {
        for other in others.iter_mut().filter_map(Value::as_object_mut) {
            interfaces.push(interface(other.shift_remove("url"), other.shift_remove("transport")));
        }
        if others.iter().all(|other| other.as_object().is_some_and(Members::is_empty)) {
            card.shift_remove("additionalInterfaces");
        }
    }
    card.insert("supportedInterfaces".into(), Value::Array(interfaces));
}

/// Those of a card or of a skill.
fn requirements(holder: &mut Members) {
    let requirement = |old: &Value| -> Option<Value> {
        let scopes = |(name, list): (&String, &Value)| (name.clone(), json!({"list": list}));
        let schemes: Members = old.as_object()?.iter().map(scopes).collect();
        Some(json!({"schemes": schemes}))
    };
    let old = holder.get("security").and_then(Value::as_array);
    let new = old.and_then(|old| old.iter().map(requirement).collect::<Option<Vec<Value>>>());
    if let Some(new) = new.filter(|_| !holder.contains_key("securityRequirements")) {
        holder.shift_remove("security");
        holder.insert("securityRequirements".into(), Value::Array(new));
    }
}

fn scheme(scheme: &mut Members) {
    let kind = scheme.get("type").and_then(Value::as_str);
    let Some((kind, holder)) = SCHEMES.into_iter().find(|(name, _)| kind == Some(*name)) else {
        return;
    };
    // The SDK's server writes a scheme in both ways, and signed the one of 1.0.
    if scheme.contains_key(holder) {
        return;
    }
    let mut inner = std::mem::take(scheme);
    inner.shift_remove("type");
    if kind == "apiKey"
        && let Some(location) = inner.shift_remove("in")
    {
        inner.insert("location".into(), location);
    }
    if kind == "oauth2"
        && let Some(Value::Object(flows)) = inner.get_mut("flows")
    {
        flows.retain(|_, flow| !flow.is_null());
        let present: Vec<&str> =
            FLOWS.into_iter().filter(|name| flows.contains_key(*name)).collect();
        if let [first, _, ..] = present[..] {
            let mut others = std::mem::take(flows);
            flows.extend(others.shift_remove(first).map(|flow| (first.to_owned(), flow)));
            scheme.insert("flows".into(), Value::Object(others));
        }
    }
    scheme.insert(holder.into(), Value::Object(inner));
}
