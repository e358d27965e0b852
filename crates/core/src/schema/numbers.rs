//! The numbers of SchemaPin 1.4, which are spelt as ECMAScript's `Number::toString` spells them.

use crate::encoding::exact::Json;

const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;

/// `json` with each number as the text that 1.4 signs. `None` if one is too large for 1.4.
pub(super) fn respell(json: &Json) -> Option<Json> {
    let is_safe = |number: f64| number.abs() <= MAX_SAFE_INTEGER;
    match json {
        Json::Integer(digits) => digits.parse().is_ok_and(is_safe).then(|| json.clone()),
        // `Json::Integer` is written as its text stands, whatever that is.
        Json::Float(float) => {
            is_safe(*float).then(|| Json::Integer(from_python(&json.to_string())))
        }
        Json::List(items) => items.iter().map(respell).collect::<Option<_>>().map(Json::List),
        Json::Object(members) => members
            .iter()
            .map(|(name, value)| Some((name.clone(), respell(value)?)))
            .collect::<Option<_>>()
            .map(Json::Object),
        Json::Null | Json::Flag(_) | Json::Text(_) => Some(json.clone()),
    }
}

/// The two languages choose the same digits, and differ in when they write a point or an exponent.
fn from_python(text: &str) -> String {
    let (sign, magnitude) = text.split_at(usize::from(text.starts_with('-')));
    match magnitude.split_once("e-") {
        Some((digits, "05")) => format!("{sign}0.0000{}", digits.replace('.', "")),
        Some((digits, "06")) => format!("{sign}0.00000{}", digits.replace('.', "")),
        Some((digits, exponent)) => format!("{sign}{digits}e-{}", exponent.trim_start_matches('0')),
        None if magnitude == "0.0" => "0".into(),
        None => text.strip_suffix(".0").unwrap_or(text).into(),
    }
}
