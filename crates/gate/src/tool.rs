use std::sync::Arc;

use jsonschema::{PatternOptions, Validator};
use pinproof_core::encoding::Digest;
use serde_json::Value;

use crate::contract::Contract;
use crate::{Arguments, Cause, Error, Refusal};

/// A tool's name, and what its arguments must fit.
#[derive(Clone)]
pub struct Tool {
    name: Arc<str>,
    shape: Shape,
    /// So that an approval does not carry over to a tool that has changed.
    pub(crate) digest: Option<Digest>,
}

#[derive(Clone)]
enum Shape {
    Any,
    Schema(Arc<Validator>),
    Contract(Arc<Contract>),
    Withheld(Refusal),
}

impl Tool {
    /// A tool with a JSON Schema. Nothing is fetched for a `$ref`.
    ///
    /// A plain schema that lists its `properties` takes no others, since a server may act on what it does not declare.
    pub fn new(name: &str, schema: &Value) -> Result<Self, Error> {
        let mut schema = schema.clone();
        let is_open = |name: &String| {
            ["Properties", "Of", "$ref", "Ref", "if", "Schemas", "dependencies"]
                .iter()
                .any(|it| name.ends_with(it))
                && !["minProperties", "maxProperties"].contains(&name.as_str())
        };
        if let Some(schema) = schema.as_object_mut()
            && schema.contains_key("properties")
            && !schema.keys().any(is_open)
        {
            schema.insert("additionalProperties".into(), false.into());
        }
        let shape = Shape::Schema(validator(&schema)?.into());
        Ok(Self {
            name: name.into(),
            shape,
            digest: Some(Digest::of(schema.to_string().as_bytes())),
        })
    }

    /// A tool that takes any object. Every other rule still applies.
    pub fn without_schema(name: &str) -> Self {
        Self { name: name.into(), shape: Shape::Any, digest: None }
    }

    /// A tool whose every call is refused, and recorded as refused.
    pub fn withheld(name: &str, why: Refusal) -> Self {
        Self { name: name.into(), shape: Shape::Withheld(why), digest: None }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn contract(&self) -> Option<&Contract> {
        if let Shape::Contract(contract) = &self.shape { Some(contract) } else { None }
    }

    /// The arguments as the tool will get them.
    pub(crate) fn check(&self, arguments: Arguments) -> Result<Arguments, Refusal> {
        match &self.shape {
            Shape::Any => Ok(arguments),
            Shape::Withheld(why) => Err(why.clone()),
            Shape::Contract(contract) => contract.check(&arguments),
            Shape::Schema(schema) => {
                let fault = first_fault(schema, &Value::Object(arguments.clone()));
                fault.map_or(Ok(arguments), |fault| Err(Cause::Arguments.because(fault)))
            }
        }
    }
}

impl From<Arc<Contract>> for Tool {
    fn from(contract: Arc<Contract>) -> Self {
        let (name, digest) = (contract.name().into(), Some(contract.digest()));
        Self { name, digest, shape: Shape::Contract(contract) }
    }
}

pub(crate) fn validator(schema: &Value) -> Result<Validator, Error> {
    // The schema is the server's, and a pattern can be written to backtrack without end.
    let patterns = PatternOptions::fancy_regex().backtrack_limit(100_000);
    let built = jsonschema::options().offline().with_pattern_options(patterns).build(schema);
    built.map_err(|error| Error::new(format_args!("the schema is invalid: {}", error.masked())))
}

/// It quotes no value.
pub(crate) fn first_fault(schema: &Validator, value: &Value) -> Option<String> {
    let error = schema.validate(value).err()?;
    Some(match error.instance_path().to_string() {
        path if path.is_empty() => error.masked().to_string(),
        path => format!("at {path}, {}", error.masked()),
    })
}
