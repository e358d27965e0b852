//! What a standard signature is over. Signers differ on what they leave out before they
//! canonicalise, so a payload keeps the part of the card that it holds, and names the rest.

use serde_json::{Map, Value};

use super::shape::{CARD, Field, Shape};
use super::upgrade::upgrade;
use crate::agent::json::DocumentError;
use crate::encoding::Printable;
use crate::encoding::document::MAX_INTEGER;

/// The most paths that a payload names.
const MAX_PATHS: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// The card as it is written.
    Written,
    /// A2A 1.0 §8.4.1: less the fields that have their default value and no presence.
    Specified,
    /// The same, less the members that A2A 1.0 does not know.
    Known,
    /// The official Python SDK's: upgraded from A2A 0.3, then also less every empty value.
    Sdk,
}

impl Form {
    /// Those that cover most come first.
    pub(super) const ALL: [Self; 4] = [Self::Written, Self::Specified, Self::Known, Self::Sdk];
}

/// The part of a card that a signature covers.
#[derive(Clone)]
pub(in crate::agent) struct Coverage {
    pub(in crate::agent) card: Value,
    /// The paths of the members that say something, and are not in `card`.
    pub(in crate::agent) left_out: Vec<String>,
}

impl Coverage {
    pub(super) fn of(card: &Value, form: Form) -> Self {
        let mut card = card.clone();
        if let Some(members) = card.as_object_mut() {
            members.shift_remove("signatures");
            if form == Form::Sdk {
                upgrade(members);
            }
        }
        let mut reducer = Reducer { form, path: String::new(), left_out: Vec::new() };
        let shape = if form == Form::Written { Shape::Any } else { CARD };
        let card = reducer.reduce(&card, shape).unwrap_or_default();
        Self { card, left_out: reducer.left_out }
    }

    /// The payload: RFC 8785.
    pub(super) fn canonical(&self) -> Result<Vec<u8>, DocumentError> {
        serde_json_canonicalizer::to_vec(&self.card).map_err(DocumentError::whole)
    }
}

struct Reducer {
    form: Form,
    path: String,
    left_out: Vec<String>,
}

impl Reducer {
    /// What this form keeps of `value`.
    fn reduce(&mut self, value: &Value, shape: Shape) -> Option<Value> {
        let inner = match shape {
            Shape::List(inner) | Shape::Map(inner) => *inner,
            _ => Shape::Any,
        };
        let kept = match (value, shape) {
            (Value::Object(members), Shape::Message(fields)) => {
                Value::Object(self.message(members, fields))
            }
            (Value::Object(members), _) => {
                let entry = |(name, value): (&String, &Value)| {
                    Some((name.clone(), self.entry(&format!(".{name}"), value, inner)?))
                };
                Value::Object(members.iter().filter_map(entry).collect())
            }
            (Value::Array(items), _) => {
                let item =
                    |(index, item): (usize, &Value)| self.entry(&format!("[{index}]"), item, inner);
                Value::Array(items.iter().enumerate().filter_map(item).collect())
            }
            // RFC 8785 signs the nearest double, so the digits beyond that are not covered.
            (Value::Number(number), _) => match number.as_f64() {
                Some(double) if double.abs() > MAX_INTEGER as f64 => Value::from(double),
                _ => value.clone(),
            },
            _ => value.clone(),
        };
        (self.form != Form::Sdk || !is_empty(&kept)).then_some(kept)
    }

    /// An entry of a list or a map says something by being there, even if it is empty.
    fn entry(&mut self, step: &str, value: &Value, shape: Shape) -> Option<Value> {
        self.at(step, |reducer| {
            let named = reducer.left_out.len();
            let kept = reducer.reduce(value, shape);
            if kept.is_none() {
                reducer.left_out.truncate(named);
                reducer.leave_out();
            }
            kept
        })
    }

    fn message(&mut self, members: &Map<String, Value>, fields: &[Field]) -> Map<String, Value> {
        let mut kept = Map::new();
        for (name, value) in members {
            let field = fields.iter().find(|field| {
                field.name == name.as_str()
                    || (field.has_proto_name(name) && !members.contains_key(field.name))
            });
            let reduced = self.at(&format!(".{name}"), |reducer| reducer.member(value, field));
            let name = field.map_or(name.as_str(), |field| field.name);
            kept.extend(reduced.map(|value| (name.to_owned(), value)));
        }
        kept
    }

    fn member(&mut self, value: &Value, field: Option<&Field>) -> Option<Value> {
        let is_default = is_empty(value) || value.as_bool() == Some(false);
        match field {
            None if self.form == Form::Specified => self.reduce(value, Shape::Any),
            _ if value.is_null() => None,
            None => {
                self.leave_out();
                None
            }
            Some(field) if is_default && !field.has_presence => None,
            Some(field) => self.reduce(value, field.shape),
        }
    }

    fn at<T>(&mut self, step: &str, visit: impl FnOnce(&mut Self) -> T) -> T {
        let length = self.path.len();
        self.path.push_str(step);
        let result = visit(self);
        self.path.truncate(length);
        result
    }

    fn leave_out(&mut self) {
        if self.left_out.len() < MAX_PATHS {
            let path = self.path.strip_prefix('.').unwrap_or(&self.path);
            self.left_out.push(Printable::new(path).cut(120).to_string());
        }
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
