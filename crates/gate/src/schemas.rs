//! JSON Schemas, as servers really write them.

use jsonschema::{Draft, PatternOptions, ValidationError, Validator};
use serde_json::{Map, Value};

use crate::Error;

/// How many keywords of one schema can be malformed.
const MAX_REPAIRS: usize = 64;
/// Their members are named by the schema's author, and each is a schema.
const MAPS_OF_SCHEMAS: [&str; 5] =
    ["properties", "patternProperties", "$defs", "definitions", "dependentSchemas"];
/// They hold data, in which no word is a keyword.
const DATA: [&str; 4] = ["const", "default", "enum", "examples"];

/// A plain schema that lists its `properties` takes no others, since a server may act on what it does not declare.
pub(crate) fn closed(schema: &Value) -> Value {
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
    schema
}

pub(crate) fn validator(schema: &Value) -> Result<Validator, Error> {
    options().build(schema).map_err(|error| invalid(&error))
}

/// It reads older drafts and JavaScript's patterns, and leaves a keyword that is still malformed to the server.
pub(crate) fn lenient_validator(schema: &Value) -> Result<Validator, Error> {
    let (mut schema, mut draft) = (schema.clone(), Draft::Draft202012);
    for_each_schema(&mut schema, &mut |keywords| {
        keywords.remove("$schema");
        if keywords.get("items").is_some_and(Value::is_array) {
            draft = Draft::Draft201909;
        }
        modernize(keywords);
    });
    let mut repairs = 0..MAX_REPAIRS;
    loop {
        let error = match options().with_draft(draft).should_validate_formats(false).build(&schema)
        {
            Ok(validator) => return Ok(validator),
            Err(error) => error,
        };
        if repairs.next().is_none() || !remove_keyword(&mut schema, error.instance_path().as_str())
        {
            return Err(invalid(&error));
        }
    }
}

fn options() -> jsonschema::ValidationOptions<'static> {
    // The schema is the server's, and a pattern can be written to backtrack without end.
    jsonschema::options()
        .offline()
        .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(100_000))
}

fn invalid(error: &ValidationError<'_>) -> Error {
    Error::new(format_args!(
        "the schema is invalid at #{}: {}",
        error.instance_path(),
        error.masked()
    ))
}

fn modernize(keywords: &mut Map<String, Value>) {
    for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if keywords.get(flag).is_some_and(Value::is_boolean)
            && keywords.remove(flag) == Some(true.into())
            && let Some(bound) = keywords.remove(bound)
        {
            keywords.insert(flag.into(), bound);
        }
    }
    // OpenAPI's way to allow null.
    if keywords.get("nullable") == Some(&true.into())
        && let Some(kind @ Value::String(_)) = keywords.get_mut("type")
    {
        *kind = Value::Array(vec![kind.take(), "null".into()]);
    }
    if let Some(Value::String(pattern)) = keywords.get_mut("pattern") {
        *pattern = from_javascript(pattern);
    }
}

/// JavaScript lets any sign be escaped, and has no classes within a class. An engine that reads its patterns as
/// they are has no limit on backtracking.
fn from_javascript(pattern: &str) -> String {
    let (mut translated, mut chars, mut is_in_class) = (String::new(), pattern.chars(), false);
    let literal = |c: char| format!(r"\x{:02x}", u32::from(c));
    while let Some(c) = chars.next() {
        match c {
            '\\' => match chars.next() {
                Some(sign) if sign.is_ascii_punctuation() || sign == ' ' => {
                    translated += &literal(sign)
                }
                other => translated.extend(['\\'].into_iter().chain(other)),
            },
            '[' | '&' | '~' if is_in_class => translated += &literal(c),
            _ => {
                is_in_class = c == '[' || (is_in_class && c != ']');
                translated.push(c);
            }
        }
    }
    translated
}

/// Removes the innermost member of an object that `pointer` lies in. A reference is never removed.
fn remove_keyword(schema: &mut Value, mut pointer: &str) -> bool {
    while let Some((parent, last)) = pointer.rsplit_once('/') {
        let name = last.replace("~1", "/").replace("~0", "~");
        match schema.pointer_mut(parent) {
            // A property stays, as one that takes anything, since the schema may be closed.
            Some(Value::Object(members))
                if parent.ends_with("/properties")
                    && members.get(&name).is_some_and(|value| *value != true) =>
            {
                return members.insert(name, true.into()).is_some();
            }
            Some(Value::Object(members)) => {
                return name != "$ref" && members.remove(&name).is_some();
            }
            _ => pointer = parent,
        }
    }
    false
}

fn for_each_schema(schema: &mut Value, visit: &mut impl FnMut(&mut Map<String, Value>)) {
    match schema {
        Value::Array(all) => all.iter_mut().for_each(|schema| for_each_schema(schema, visit)),
        Value::Object(keywords) => {
            visit(keywords);
            for (keyword, value) in
                keywords.iter_mut().filter(|(keyword, _)| !DATA.contains(&keyword.as_str()))
            {
                match value {
                    Value::Object(named) if MAPS_OF_SCHEMAS.contains(&keyword.as_str()) => {
                        named.values_mut().for_each(|schema| for_each_schema(schema, visit));
                    }
                    other => for_each_schema(other, visit),
                }
            }
        }
        _ => {}
    }
}

/// A tool's definition, in the same form whatever order its members and its sets are written in.
pub(crate) fn canonical_definition(definition: &Value) -> Value {
    let mut definition = definition.clone();
    definition.sort_all_objects();
    for name in ["inputSchema", "outputSchema"] {
        let Some(schema) = definition.get_mut(name) else { continue };
        for_each_schema(schema, &mut |keywords| {
            for (keyword, value) in keywords {
                match value {
                    Value::Array(set)
                        if ["required", "enum", "type"].contains(&keyword.as_str()) =>
                    {
                        set.sort_by_cached_key(Value::to_string)
                    }
                    Value::Number(number) => {
                        let whole =
                            number.as_f64().filter(|real| real.fract() == 0.0 && real.abs() < 1e15);
                        whole.into_iter().for_each(|real| *number = (real as i64).into());
                    }
                    _ => {}
                }
            }
        });
    }
    definition
}

/// It quotes no value.
pub(crate) fn first_error(schema: &Validator, value: &Value) -> Option<String> {
    let error = schema.validate(value).err()?;
    Some(match error.instance_path().to_string() {
        path if path.is_empty() => error.masked().to_string(),
        path => format!("at {path}, {}", error.masked()),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_schema_as_a_server_writes_it_keeps_its_meaning() {
        for (schema, good, bad) in [
            (json!({"pattern": r"^[a-z[\]]*$"}), json!("a[b]"), json!("A")),
            (json!({"pattern": r"^https\:\/\/|^x"}), json!("https://a"), json!("http://a")),
            (json!({"pattern": r"^\<[\w\-\.&&]+\>$"}), json!("<a-b.&>"), json!("a")),
            (json!({"pattern": r"^(?!\.)\d+\.$"}), json!("12."), json!("12x")),
            (json!({"minimum": 0, "exclusiveMinimum": true}), json!(1), json!(0)),
            (json!({"maximum": 5, "exclusiveMaximum": false}), json!(5), json!(6)),
            (json!({"type": "string", "nullable": true, "required": true}), json!(null), json!(1)),
            (json!({"type": "string", "pattern": "(", "format": "uri"}), json!("a"), json!(1)),
            (json!({"type": "int", "maximum": 5}), json!(5), json!(6)),
            (json!({"items": [{"type": "string"}]}), json!(["a", 1]), json!([1])),
        ] {
            let whole = json!({"$schema": "http://json-schema.org/draft-07/schema#", "properties": {"a": schema}});
            let validator = lenient_validator(&closed(&whole)).unwrap();
            assert!(
                validator.is_valid(&json!({"a": good})) && !validator.is_valid(&json!({"a": bad})),
                "{schema}"
            );
        }
    }

    #[test]
    fn only_an_order_that_means_nothing_is_ignored() {
        let of = |schema| canonical_definition(&json!({"inputSchema": schema}));
        assert_eq!(
            of(json!({"required": ["a", "b"], "maximum": 1.0})),
            of(json!({"maximum": 1, "required": ["b", "a"]}))
        );
        assert_ne!(
            of(json!({"default": {"enum": [1, 2]}})),
            of(json!({"default": {"enum": [2, 1]}}))
        );
        assert_ne!(of(json!({"required": ["a", "b"]})), of(json!({"required": ["a"]})));
    }
}
