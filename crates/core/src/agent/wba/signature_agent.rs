//! Which member of `Signature-Agent` is a signature's own, and where that member says that its keys are.

use sfv::{InnerList, Item, ListEntry, Parser};

use super::{DirectoryUrl, Fault, HttpRequest, base};

/// The directory of the signature `label`, whose components are `list`.
pub(super) fn directory(
    request: &HttpRequest,
    label: &str,
    list: &InnerList,
) -> Result<DirectoryUrl, Fault> {
    let Some(header) = request.joined("signature-agent") else {
        return Err(Fault::NoDirectory("the request has no Signature-Agent"));
    };
    let component =
        own_component(label, list).ok_or(Fault::Uncovered("its own Signature-Agent"))?;
    let member = match base::text(&component.params, "key") {
        Some(key) => base::dictionary(request, "signature-agent")
            .ok()
            .and_then(|members| members.get(key).cloned()),
        // The legacy form, in which the header is a bare string.
        None => Parser::new(&header).parse::<Item>().ok().map(ListEntry::from),
    };
    let Some(ListEntry::Item(member)) = member else {
        return Err(Fault::Malformed("Signature-Agent: it is not a string".into()));
    };
    let malformed = |error: String| Fault::Malformed(format!("Signature-Agent: {error}"));
    let text = base::name(&member);
    let kind = member.params.get("type").map(|kind| kind.as_token().map(|kind| kind.as_str()));
    match kind {
        Some(Some("jwks_uri")) => {
            DirectoryUrl::exactly(text).map_err(|error| malformed(error.to_string()))
        }
        None | Some(Some("directory")) => match text.parse::<DirectoryUrl>() {
            // The draft has only the origin here. The AgentPin SDKs spell out the URL that it stands for.
            Ok(url) if url.is_well_known() => Ok(url),
            Ok(_) => Err(Fault::NoDirectory("a Signature-Agent with a path needs type=jwks_uri")),
            Err(error) => Err(malformed(error.to_string())),
        },
        Some(_) => Err(Fault::NoDirectory("the type of its Signature-Agent is not supported")),
    }
}

/// A signature that covers another covers that one's member too, which does not speak for it.
fn own_component<'a>(label: &str, list: &'a InnerList) -> Option<&'a Item> {
    let key = |component: &'a Item| base::text(&component.params, "key");
    let named = |name: &str| -> Vec<&'a Item> {
        list.items.iter().filter(|component| base::name(component) == name).collect()
    };
    let mut members = named("signature-agent");
    if let Some(own) = members.iter().copied().find(|&member| key(member) == Some(label)) {
        return Some(own);
    }
    // A proxy may have changed the label.
    let inner: Vec<&str> = named("signature").into_iter().filter_map(key).collect();
    members.retain(|&member| key(member).is_none_or(|key| !inner.contains(&key)));
    members.pop().filter(|_| members.is_empty())
}
