//! The members of an A2A 1.0 card, as `a2a.proto` declares them. What is signed depends on them.

use crate::agent::json::{DocumentError, Node};

#[derive(Clone, Copy)]
pub(super) enum Shape {
    Text,
    Flag,
    /// Whatever JSON its writer chose.
    Any,
    List(&'static Shape),
    Map(&'static Shape),
    Message(&'static [Field]),
}

pub(super) struct Field {
    pub(super) name: &'static str,
    pub(super) shape: Shape,
    /// Whether A2A signs it even when it has its default value: it is `REQUIRED`, `optional` or a message.
    pub(super) has_presence: bool,
}

use Shape::{Any, Flag, List, Map, Message, Text};

const fn explicit(name: &'static str, shape: Shape) -> Field {
    Field { name, shape, has_presence: true }
}

const fn implicit(name: &'static str, shape: Shape) -> Field {
    Field { name, shape, has_presence: false }
}

/// All of a card but `signatures`.
pub(super) const CARD: Shape = Message(&[
    explicit("name", Text),
    explicit("description", Text),
    explicit("supportedInterfaces", List(&INTERFACE)),
    explicit("provider", PROVIDER),
    explicit("version", Text),
    explicit("documentationUrl", Text),
    explicit("capabilities", CAPABILITIES),
    implicit("securitySchemes", Map(&SCHEME)),
    implicit("securityRequirements", List(&REQUIREMENT)),
    explicit("defaultInputModes", TEXTS),
    explicit("defaultOutputModes", TEXTS),
    explicit("skills", List(&SKILL)),
    explicit("iconUrl", Text),
]);
const TEXTS: Shape = List(&Text);
const INTERFACE: Shape = Message(&[
    explicit("url", Text),
    explicit("protocolBinding", Text),
    implicit("tenant", Text),
    explicit("protocolVersion", Text),
]);
const PROVIDER: Shape = Message(&[explicit("url", Text), explicit("organization", Text)]);
const CAPABILITIES: Shape = Message(&[
    explicit("streaming", Flag),
    explicit("pushNotifications", Flag),
    implicit("extensions", List(&EXTENSION)),
    explicit("extendedAgentCard", Flag),
]);
const EXTENSION: Shape = Message(&[
    implicit("uri", Text),
    implicit("description", Text),
    implicit("required", Flag),
    explicit("params", Map(&Any)),
]);
const SKILL: Shape = Message(&[
    explicit("id", Text),
    explicit("name", Text),
    explicit("description", Text),
    explicit("tags", TEXTS),
    implicit("examples", TEXTS),
    implicit("inputModes", TEXTS),
    implicit("outputModes", TEXTS),
    implicit("securityRequirements", List(&REQUIREMENT)),
]);
const REQUIREMENT: Shape = Message(&[implicit("schemes", Map(&SCOPE_LIST))]);
const SCOPE_LIST: Shape = Message(&[implicit("list", TEXTS)]);
const SCHEME: Shape = Message(&[
    explicit("apiKeySecurityScheme", API_KEY),
    explicit("httpAuthSecurityScheme", HTTP_AUTH),
    explicit("oauth2SecurityScheme", OAUTH2),
    explicit("openIdConnectSecurityScheme", OPENID),
    explicit("mtlsSecurityScheme", MTLS),
]);
const API_KEY: Shape =
    Message(&[implicit("description", Text), explicit("location", Text), explicit("name", Text)]);
const HTTP_AUTH: Shape = Message(&[
    implicit("description", Text),
    explicit("scheme", Text),
    implicit("bearerFormat", Text),
]);
const OAUTH2: Shape = Message(&[
    implicit("description", Text),
    explicit("flows", FLOWS),
    implicit("oauth2MetadataUrl", Text),
]);
const OPENID: Shape = Message(&[implicit("description", Text), explicit("openIdConnectUrl", Text)]);
const MTLS: Shape = Message(&[implicit("description", Text)]);
const FLOWS: Shape = Message(&[
    explicit("authorizationCode", CODE_FLOW),
    explicit("clientCredentials", CLIENT_FLOW),
    explicit("implicit", IMPLICIT_FLOW),
    explicit("password", PASSWORD_FLOW),
    explicit("deviceCode", DEVICE_FLOW),
]);
const CODE_FLOW: Shape = Message(&[
    explicit("authorizationUrl", Text),
    explicit("tokenUrl", Text),
    implicit("refreshUrl", Text),
    explicit("scopes", Map(&Text)),
    implicit("pkceRequired", Flag),
]);
const CLIENT_FLOW: Shape = Message(&[
    explicit("tokenUrl", Text),
    implicit("refreshUrl", Text),
    explicit("scopes", Map(&Text)),
]);
const IMPLICIT_FLOW: Shape = Message(&[
    implicit("authorizationUrl", Text),
    implicit("refreshUrl", Text),
    implicit("scopes", Map(&Text)),
]);
const PASSWORD_FLOW: Shape = Message(&[
    implicit("tokenUrl", Text),
    implicit("refreshUrl", Text),
    implicit("scopes", Map(&Text)),
]);
const DEVICE_FLOW: Shape = Message(&[
    explicit("deviceAuthorizationUrl", Text),
    explicit("tokenUrl", Text),
    implicit("refreshUrl", Text),
    explicit("scopes", Map(&Text)),
]);

impl Shape {
    /// Checks the type of each member that A2A knows.
    pub(super) fn check(self, node: &Node<'_>) -> Result<(), DocumentError> {
        match self {
            Text => node.text().map(drop),
            Flag => node.flag().map(drop),
            Any => Ok(()),
            List(item) => node.list(|node| item.check(node)).map(drop),
            Map(Any) => node.object().map(drop),
            Map(entry) => node.members(|node| entry.check(node)).map(drop),
            Message(fields) => fields.iter().try_for_each(|field| {
                node.maybe(field.name, |node| field.shape.check(node)).map(drop)
            }),
        }
    }
}

impl Field {
    /// Whether `name` is this field's as `a2a.proto` spells it, which protobuf's JSON readers take too.
    pub(super) fn has_proto_name(&self, name: &str) -> bool {
        let spell = |letter: char| {
            let gap = letter.is_ascii_uppercase().then_some('_');
            gap.into_iter().chain([letter.to_ascii_lowercase()])
        };
        self.name.chars().flat_map(spell).eq(name.chars())
    }
}
