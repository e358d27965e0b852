//! A contract as an MCP tool.

use serde_json::{Value, json};

use super::Contract;
use super::kinds::{Argument, Kind};
use crate::Arguments;

impl Contract {
    /// Its `name`, `description`, `inputSchema` and `outputSchema`.
    pub fn schema(&self) -> Value {
        let properties = Arguments::from_iter(
            self.arguments.iter().map(|argument| (argument.name.clone(), property(argument))),
        );
        let required = self
            .arguments
            .iter()
            .filter(|argument| argument.required && argument.default.is_none());
        let required = Vec::from_iter(required.map(|argument| &argument.name));
        json!({
            "name": self.name(),
            "description": self.manifest.tool.description,
            "inputSchema": {"type": "object", "properties": properties, "required": required, "additionalProperties": false},
            "outputSchema": if self.has_envelope() { self.envelope_schema() } else { self.parser.schema.clone() },
        })
    }

    /// Whether an agent gets the whole envelope, and not only its `results`.
    pub fn has_envelope(&self) -> bool {
        self.manifest.output.as_ref().and_then(|output| output.envelope).unwrap_or(true)
    }

    fn envelope_schema(&self) -> Value {
        let (text, integer) = (json!({"type": "string"}), json!({"type": "integer"}));
        json!({"type": "object", "properties": {
            "status": {"type": "string", "enum": ["success", "error", "timeout", "delegation_preview"]},
            "scan_id": text,
            "tool": text,
            "command": text,
            "duration_ms": integer,
            "timestamp": {"type": "string", "format": "date-time"},
            "output_file": text,
            "output_hash": text,
            "exit_code": integer,
            "stderr": text,
            "results": self.parser.schema,
        }})
    }
}

fn property(argument: &Argument) -> Value {
    let (whole, real) = (argument.integer_range(), argument.float_range());
    let (kind, least, most) = match argument.kind {
        Kind::Integer | Kind::Port => (
            "integer",
            (whole.0 > i64::MIN).then(|| whole.0.into()),
            (whole.1 < i64::MAX).then(|| whole.1.into()),
        ),
        Kind::Number => (
            "number",
            (real.0 > f64::MIN).then(|| real.0.into()),
            (real.1 < f64::MAX).then(|| real.1.into()),
        ),
        Kind::Boolean => ("boolean", None, None),
        _ => ("string", None, None),
    };
    let members = [
        ("type", Some(kind.into())),
        ("description", Some(argument.description.clone().into())),
        ("enum", argument.bounds.allowed.clone().filter(|_| kind == "string").map(Value::from)),
        // JSON Schema would be content with a match of any part.
        ("pattern", argument.bounds.pattern.as_ref().map(|own| format!("^(?:{own})$").into())),
        ("format", (argument.kind == Kind::Url).then(|| "uri".into())),
        ("minimum", least),
        ("maximum", most),
        ("default", argument.default.clone()),
    ];
    Value::Object(
        members.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect(),
    )
}
