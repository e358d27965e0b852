use std::str::FromStr;

use super::Pin;
use crate::encoding::Printable;

/// Text that is not a list of numbers.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecimalsError {
    /// It is not between square brackets.
    #[error("a vector is a list of numbers in square brackets, such as [0.6, 0.8]")]
    NotAList,
    /// One of its elements is something else.
    #[error("element {0} of the vector is {text}, not a number", text = Printable::quoted(.1).cut(40))]
    NotANumber(usize, String),
    /// NumPy or pandas printed it with `...` for most of its elements.
    #[error(
        "the vector was cut short when it was exported: it has `...` in place of most of its elements"
    )]
    CutShort,
    /// No pin could be for it.
    #[error("the vector has over {} elements", Pin::MAX_DIM)]
    TooLong,
}

/// Reads `[0.6, 0.8]` as `f32` or `f64`, straight from the digits.
///
/// Going through `f64` on the way to `f32` would round twice, and reading `-0` as an integer would
/// lose its sign. NumPy's spelling, with spaces for commas, is read too. So are NaN and infinity,
/// which [`Vector::validate`](super::Vector::validate) then names.
pub fn parse_decimals<T: FromStr>(text: &str) -> Result<Vec<T>, DecimalsError> {
    if memchr::memmem::find(text.as_bytes(), b"...").is_some() {
        return Err(DecimalsError::CutShort);
    }
    let list = text.trim().strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let list = list.ok_or(DecimalsError::NotAList)?;
    let parse = |(index, element): (usize, &str)| {
        if index == Pin::MAX_DIM {
            return Err(DecimalsError::TooLong);
        }
        let element = element.trim_ascii();
        element
            .parse()
            .map_err(|_| DecimalsError::NotANumber(index, element.chars().take(41).collect()))
    };
    match list.contains(',') {
        true => list.split(',').enumerate().map(parse).collect(),
        false => list.split_ascii_whitespace().enumerate().map(parse).collect(),
    }
}
