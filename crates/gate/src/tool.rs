use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jsonschema::{PatternOptions, Validator};
use pinproof_core::encoding::Digest;
use serde_json::Value;

use crate::contract::Contract;
use crate::{Arguments, Cause, Error, Refusal, names};

/// A tool's name, and what its arguments must fit.
#[derive(Clone)]
pub struct Tool {
    name: Arc<str>,
    input: InputSpec,
    /// So that an approval does not carry over to a tool that has changed.
    pub(crate) digest: Option<Digest>,
    is_withdrawn: Arc<AtomicBool>,
}

#[derive(Clone)]
enum InputSpec {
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
                .any(|suffix| name.ends_with(suffix))
                && !["minProperties", "maxProperties"].contains(&name.as_str())
        };
        if let Some(schema) = schema.as_object_mut()
            && schema.contains_key("properties")
            && !schema.keys().any(is_open)
        {
            schema.insert("additionalProperties".into(), false.into());
        }
        let input = InputSpec::Schema(validator(&schema)?.into());
        Ok(Self::of(name, input, Some(Digest::of(schema.to_string().as_bytes()))))
    }

    /// An MCP tool, with a `name` and an `inputSchema`. An approval holds for this definition alone.
    pub fn from_definition(definition: &Value) -> Result<Self, Error> {
        let name = definition["name"].as_str().filter(|name| names::is_valid(name));
        let name = name
            .ok_or_else(|| Error::new("a tool's name must be 1 to 128 letters, digits and _-./"))?;
        let tool = Self::new(name, &definition["inputSchema"])
            .map_err(|why| Error::new(format_args!("in {name}, {why}")))?;
        let mut sorted = definition.clone();
        sorted.sort_all_objects();
        Ok(Self { digest: Some(Digest::of(sorted.to_string().as_bytes())), ..tool })
    }

    fn of(name: &str, input: InputSpec, digest: Option<Digest>) -> Self {
        Self { name: name.into(), input, digest, is_withdrawn: Arc::default() }
    }

    /// Takes the place of `old`, in a server's new list. Calls of `old` that still wait are refused, unless the two are the same.
    #[doc(hidden)]
    pub fn supersede(new: Option<&mut Self>, old: &Self) {
        match new {
            Some(new) if new.digest.is_some() && new.digest == old.digest => {
                new.is_withdrawn = old.is_withdrawn.clone()
            }
            _ => old.is_withdrawn.store(true, Relaxed),
        }
    }

    /// A tool that takes any object. Every other rule still applies.
    pub fn without_schema(name: &str) -> Self {
        Self::of(name, InputSpec::Any, None)
    }

    /// A tool whose every call is refused, and recorded as refused.
    pub fn withheld(name: &str, why: Refusal) -> Self {
        Self::of(name, InputSpec::Withheld(why), None)
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn contract(&self) -> Option<&Contract> {
        if let InputSpec::Contract(contract) = &self.input { Some(contract) } else { None }
    }

    /// The arguments as the tool will get them.
    pub(crate) fn check(&self, arguments: Arguments) -> Result<Arguments, Refusal> {
        match &self.input {
            InputSpec::Withheld(why) => Err(why.clone()),
            _ if self.is_withdrawn.load(Relaxed) => {
                Err(Cause::Definition.because("the tool has changed since the call was made"))
            }
            InputSpec::Any => Ok(arguments),
            InputSpec::Contract(contract) => contract.check(&arguments),
            InputSpec::Schema(schema) => {
                let fault = first_error(schema, &Value::Object(arguments.clone()));
                fault.map_or(Ok(arguments), |fault| Err(Cause::Arguments.because(fault)))
            }
        }
    }
}

impl From<Arc<Contract>> for Tool {
    fn from(contract: Arc<Contract>) -> Self {
        Self::of(contract.name(), InputSpec::Contract(contract.clone()), Some(contract.digest()))
    }
}

pub(crate) fn validator(schema: &Value) -> Result<Validator, Error> {
    // The schema is the server's, and a pattern can be written to backtrack without end.
    let patterns = PatternOptions::fancy_regex().backtrack_limit(100_000);
    let built = jsonschema::options().offline().with_pattern_options(patterns).build(schema);
    built.map_err(|error| {
        Error::new(format_args!(
            "the schema is invalid at #{}: {}",
            error.instance_path(),
            error.masked()
        ))
    })
}

/// It quotes no value.
pub(crate) fn first_error(schema: &Validator, value: &Value) -> Option<String> {
    let error = schema.validate(value).err()?;
    Some(match error.instance_path().to_string() {
        path if path.is_empty() => error.masked().to_string(),
        path => format!("at {path}, {}", error.masked()),
    })
}
