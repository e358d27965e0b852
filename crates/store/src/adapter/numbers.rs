//! What stores do to the numbers in JSON.

use std::borrow::Cow;
use std::ops::Range;

use pinproof_core::encoding::Printable;

use super::json;

/// No float has been found to be further than this from one that `serde_json` keeps.
const MAX_STEPS: usize = 1000;
const MAX_EXPONENT: i32 = 308;

/// A store's treatment of the numbers in JSON, for [`Intake::numbers`](super::Intake::numbers).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Numbers {
    /// They are kept as they are.
    Exact,
    /// They pass through `serde_json` without `float_roundtrip`, as in Chroma and Qdrant. It moves about one
    /// float in ten to a neighbour, and may do so again each time that the store rewrites the row.
    SerdeJson,
    /// They become decimals, as in PostgreSQL's `jsonb`. So `1e23` becomes an integer that no float equals.
    Decimal,
}

impl Numbers {
    /// `json` with each number replaced by the nearest that the store will always return unchanged.
    ///
    /// An integer is never changed. The error names one that the store would round.
    pub fn settle(self, json: &str) -> Result<Cow<'_, str>, String> {
        let (mut settled, mut done) = (String::new(), 0);
        for span in spans(json).filter(|_| self != Self::Exact) {
            let number = &json[span.clone()];
            let kept = match number.parse::<f64>() {
                _ if json::is_integer(number) => {
                    if self == Self::SerdeJson && number.parse::<i64>().is_err() {
                        return Err(would_round(json, number));
                    }
                    continue;
                }
                Ok(float) if float.is_finite() && self == Self::SerdeJson => {
                    let fixed = fixed_point(float).ok_or_else(|| would_round(json, number))?;
                    serde_json::Value::from(fixed).to_string()
                }
                Ok(float) if float.is_finite() && float.abs() >= 2f64.powi(53) => {
                    format!("{float:.1}")
                }
                _ => continue,
            };
            if kept != number {
                settled.extend([&json[done..span.start], &kept]);
                done = span.end;
            }
        }
        Ok(if done == 0 { json.into() } else { (settled + &json[done..]).into() })
    }
}

/// The numbers anywhere in `json`, as they are written.
pub fn numbers(json: &str) -> impl Iterator<Item = &str> {
    spans(json).map(|span| &json[span])
}

/// Why the object `json` is refused for the `number` in it.
pub fn would_round(json: &str, number: &str) -> String {
    let mut members = json::members(json).into_iter().flatten();
    let field = members.find(|(_, value)| numbers(value).any(|other| other == number));
    let field = field.map(|(name, _)| format!(" in its field {}", Printable::quoted(&name)));
    let kind = if json::is_integer(number) { "integer" } else { "number" };
    format!(
        "the store would round the {kind} {number:.40}{}; give it as a string",
        field.unwrap_or_default()
    )
}

fn spans(json: &str) -> impl Iterator<Item = Range<usize>> {
    let (bytes, mut at) = (json.as_bytes(), 0);
    std::iter::from_fn(move || {
        let mut is_quoted = false;
        while is_quoted || !matches!(bytes.get(at)?, b'-' | b'0'..=b'9') {
            let byte = *bytes.get(at)?;
            is_quoted ^= byte == b'"';
            at += if byte == b'\\' { 2 } else { 1 };
        }
        let start = at;
        at += bytes[at..].iter().take_while(|byte| b"+-.0123456789Ee".contains(byte)).count();
        Some(start..at)
    })
}

fn fixed_point(float: f64) -> Option<f64> {
    let outwards = std::iter::successors(Some([float; 2]), |[below, above]| {
        Some([below.next_down(), above.next_up()])
    });
    outwards.take(MAX_STEPS).flatten().find(|&near| through_serde_json(near) == Some(near))
}

/// It reads the digits as an integer, and scales that by a power of ten, so it rounds twice.
fn through_serde_json(float: f64) -> Option<f64> {
    let printed = serde_json::Number::from_f64(float.abs())?.to_string();
    let (digits, exponent) = printed.split_once('e').unwrap_or((&printed, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mut read = [whole, fraction].concat().parse::<u64>().ok()? as f64;
    let mut exponent = exponent.parse::<i32>().ok()? - fraction.len() as i32;
    let power = |exponent: i32| format!("1e{}", exponent.abs()).parse::<f64>().ok();
    if exponent < -MAX_EXPONENT {
        (read, exponent) = (read / power(MAX_EXPONENT)?, exponent + MAX_EXPONENT);
    }
    let scaled = if exponent < 0 { read / power(exponent)? } else { read * power(exponent)? };
    Some(scaled.copysign(float))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_numbers_that_would_move_are_changed() {
        let json = r#"{"a\"1.10":[0.5,7,0.9452706955539223],"b":"0.9452706955539223\\","c":true}"#;
        let settled = Numbers::SerdeJson.settle(json).unwrap();
        assert_ne!(settled, json);
        assert_eq!(settled.len(), json.len());
        assert!(settled.ends_with(r#"],"b":"0.9452706955539223\\","c":true}"#));
        assert!(matches!(Numbers::SerdeJson.settle(&settled), Ok(Cow::Borrowed(_))));
        assert_eq!(Numbers::Exact.settle(json).unwrap(), json);
        let decimals = Numbers::Decimal.settle("[1e23,0.1]").unwrap();
        assert_eq!(decimals, "[99999999999999991611392.0,0.1]");
    }

    #[test]
    fn an_integer_that_would_be_rounded_is_refused_by_name() {
        let error = Numbers::SerdeJson.settle(r#"{"a":1,"b":[9768961288489567249]}"#).unwrap_err();
        assert!(error.contains("9768961288489567249 in its field \"b\""), "{error}");
    }
}
