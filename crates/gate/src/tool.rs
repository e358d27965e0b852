use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jsonschema::Validator;
use pinproof_core::encoding::Digest;
use serde_json::Value;

use crate::contract::Contract;
use crate::{Arguments, Cause, Error, Refusal, names, schemas};

/// A tool's name, and what its arguments must fit.
#[derive(Clone)]
pub struct Tool {
    name: Arc<str>,
    input: InputSpec,
    /// So that an approval does not carry over to a tool that has changed.
    pub(crate) digest: Option<Digest>,
    /// Whether its definition says that it changes nothing.
    pub(crate) is_read_only: bool,
    /// Whether it needs no signature, or has had it checked.
    pub(crate) is_admitted: bool,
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
        let schema = schemas::closed(schema);
        let input = InputSpec::Schema(schemas::validator(&schema)?.into());
        Ok(Self::of(name, input, Some(Digest::of(schema.to_string().as_bytes()))))
    }

    /// An MCP tool, with a `name` and an `inputSchema`. An approval holds for this definition alone.
    pub fn from_definition(definition: &Value) -> Result<Self, Error> {
        let name = definition["name"].as_str().filter(|name| names::is_valid(name));
        let name = name
            .ok_or_else(|| Error::new("a tool's name must be 1 to 128 letters, digits and _-./"))?;
        // Some clients make up an argument for a tool that has none.
        let input = &definition["inputSchema"];
        let takes_none = input["properties"].as_object().is_some_and(Arguments::is_empty);
        let schema = if takes_none { input.clone() } else { schemas::closed(input) };
        let schema = schemas::lenient_validator(&schema);
        let schema = schema.map_err(|why| Error::new(format_args!("in {name}, {why}")))?;
        let digest = Digest::of(schemas::canonical_definition(definition).to_string().as_bytes());
        let is_read_only = definition["annotations"]["readOnlyHint"] == true;
        Ok(Self { is_read_only, ..Self::of(name, InputSpec::Schema(schema.into()), Some(digest)) })
    }

    /// Whether a gate can have a tool of this name.
    #[doc(hidden)]
    pub fn is_valid_name(name: &str) -> bool {
        names::is_valid(name)
    }

    /// A method of MCP that is checked as a tool of that name.
    #[doc(hidden)]
    pub fn of_method(name: &str, is_read_only: bool) -> Self {
        Self { is_read_only, is_admitted: true, ..Self::without_schema(name) }
    }

    fn of(name: &str, input: InputSpec, digest: Option<Digest>) -> Self {
        let is_admitted = matches!(input, InputSpec::Contract(_) | InputSpec::Withheld(_));
        Self {
            name: name.into(),
            input,
            digest,
            is_read_only: false,
            is_admitted,
            is_withdrawn: Arc::default(),
        }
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

    /// Why it is withheld, if it is.
    pub fn refusal(&self) -> Option<&Refusal> {
        if let InputSpec::Withheld(why) = &self.input { Some(why) } else { None }
    }

    pub(crate) fn contract(&self) -> Option<&Contract> {
        if let InputSpec::Contract(contract) = &self.input { Some(contract) } else { None }
    }

    /// Models often put a number or a list in quotes, and many servers take them off. The gate does so first,
    /// wherever the schema has no use for the string, so that the rules see what the server will.
    pub(crate) fn unquote(&self, arguments: &mut Arguments) {
        let InputSpec::Schema(schema) = &self.input else { return };
        let given = Value::Object(arguments.clone());
        for error in schema.iter_errors(&given) {
            let name = error.instance_path().as_str().strip_prefix('/').unwrap_or_default();
            if let Some(argument) = arguments.get_mut(name)
                && let Some(Ok(value)) = given[name].as_str().map(serde_json::from_str)
            {
                *argument = value;
            }
        }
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
                let fault = schemas::first_error(schema, &Value::Object(arguments.clone()));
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
