//! The parsers of a tool's output.

use jsonschema::Validator;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use serde_json::{Value, json};

use super::manifest::{Output, check_word};
use crate::schemas::{first_error, validator};
use crate::{Arguments, Error};

const FORMATS: [&str; 5] = ["text", "json", "jsonl", "csv", "xml"];
const MAX_XML_DEPTH: usize = 32;
/// A header's names are repeated for each row, so a small table can make a large result.
const MAX_CSV_NAME_BYTES: usize = crate::MAX_RESULT_BYTES;

pub(super) struct Parser {
    pub format: String,
    pub schema: Value,
    validator: Validator,
}

impl Parser {
    pub fn new(output: Option<&Output>) -> Result<Self, Error> {
        let format = output.and_then(|output| output.format.as_deref());
        check_word("output.format", format, &FORMATS)?;
        let parser = output.and_then(|output| output.parser.as_deref());
        let built_in = FORMATS.map(|name| format!("builtin:{name}"));
        check_word("output.parser", parser, &built_in.each_ref().map(String::as_str))?;
        let schema =
            output.and_then(|output| output.schema.clone()).unwrap_or(json!({"type": "object"}));
        Ok(Self {
            format: parser
                .and_then(|name| name.strip_prefix("builtin:"))
                .or(format)
                .unwrap_or("text")
                .into(),
            validator: validator(&schema)
                .map_err(|why| Error::new(format_args!("output.schema: {why}")))?,
            schema,
        })
    }

    /// Results that fit the schema.
    pub fn parse(&self, output: &str) -> Result<Value, String> {
        let text = output.trim_start_matches('\u{feff}');
        let parsed = match &*self.format {
            "json" => serde_json::from_str(text).map_err(|error| error.to_string()),
            "jsonl" => json_lines(text),
            "csv" => csv(text),
            "xml" => xml(text),
            _ => Ok(json!({"raw_output": output})),
        };
        let results =
            match parsed.map_err(|why| format!("the output is not {}: {why}", self.format))? {
                other if !other.is_object() && self.schema["type"] == "object" => {
                    json!({"parsed_output": other})
                }
                parsed => parsed,
            };
        match first_error(&self.validator, &results) {
            Some(fault) => Err(format!("the output does not fit its schema: {fault}")),
            None => Ok(results),
        }
    }
}

fn json_lines(text: &str) -> Result<Value, String> {
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    lines
        .map(|(number, line)| {
            serde_json::from_str::<Value>(line).map_err(|_| format!("line {number} is not JSON"))
        })
        .collect()
}

fn csv(text: &str) -> Result<Value, String> {
    let separator = pinproof_io::csv::sniff(text.as_bytes(), &[]).separator;
    let mut reader = csv::ReaderBuilder::new().delimiter(separator).from_reader(text.as_bytes());
    let names = reader.headers().map_err(|error| error.to_string())?.clone();
    let row = |(count, record): (usize, csv::Result<csv::StringRecord>)| {
        let record = record.map_err(|error| error.to_string())?;
        let row = Arguments::from_iter(
            names.iter().map(String::from).zip(record.iter().map(Value::from)),
        );
        match () {
            () if row.len() < names.len() => Err("two columns have one name".into()),
            () if count * names.as_slice().len() > MAX_CSV_NAME_BYTES => {
                Err("it has too many rows".into())
            }
            () => Ok(Value::Object(row)),
        }
    };
    reader.records().enumerate().map(row).collect()
}

#[derive(Default)]
struct Element {
    name: String,
    members: Arguments,
    text: String,
}

impl Element {
    fn new(start: &BytesStart<'_>) -> quick_xml::Result<Self> {
        let mut members = Arguments::new();
        for attribute in start.attributes() {
            let attribute = attribute?;
            members.insert(
                format!("@{}", attribute.key.0),
                attribute.normalized_value(XmlVersion::Implicit1_0)?.into(),
            );
        }
        Ok(Self { name: start.name().0.into(), members, text: String::new() })
    }

    fn add(&mut self, Self { name, mut members, text }: Self) {
        members.extend(
            Some(text.trim())
                .filter(|text| !text.is_empty())
                .map(|text| ("#text".into(), text.into())),
        );
        match self.members.get_mut(&name) {
            None => drop(self.members.insert(name, members.into())),
            Some(Value::Array(repeats)) => repeats.push(members.into()),
            Some(first) => *first = json!([first, members]),
        }
    }
}

/// No entity of the document's own is expanded, and nothing is fetched.
fn xml(text: &str) -> Result<Value, String> {
    let (mut reader, mut current, mut above) =
        (Reader::from_str(text), Element::default(), Vec::new());
    reader.config_mut().expand_empty_elements = true;
    loop {
        match reader.read_event().map_err(|error| error.to_string())? {
            Event::Start(_) if above.len() == MAX_XML_DEPTH => {
                return Err(format!("it is over {MAX_XML_DEPTH} deep"));
            }
            Event::Start(start) => {
                above.push(std::mem::replace(
                    &mut current,
                    Element::new(&start).map_err(|error| error.to_string())?,
                ));
            }
            Event::End(_) => {
                let done = std::mem::replace(
                    &mut current,
                    above.pop().ok_or("an element ends that did not start")?,
                );
                current.add(done);
            }
            Event::Text(part) => current.text.push_str(&part.xml10_content()),
            Event::CData(part) => current.text.push_str(&part.xml10_content()),
            Event::GeneralRef(name) => {
                let reference = format!("&{};", &*name);
                current.text.push_str(
                    &quick_xml::escape::unescape(&reference).map_err(|error| error.to_string())?,
                );
            }
            Event::Eof if above.is_empty() && !current.members.is_empty() => {
                return Ok(current.members.into());
            }
            Event::Eof => return Err("it has no whole element".into()),
            _ => {}
        }
    }
}
