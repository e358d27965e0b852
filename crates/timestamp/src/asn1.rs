//! Takes DER apart one level at a time.
//!
//! The whole-message types of `cms` and `x509-tsp` refuse what honest authorities send: a fraction of a second,
//! a certificate that is listed twice, an attribute certificate. They also sort the signed attributes, whose
//! bytes are needed as they came. So the outer sequences are split here, and those crates decode the parts.

use x509_cert::der::{AnyRef, Reader, SliceReader, Tag, TagNumber, Tagged};

use crate::Rejection;

/// The tag `[number]` of a constructed value.
pub(crate) const fn context(number: TagNumber) -> Tag {
    Tag::ContextSpecific { constructed: true, number }
}

/// The values inside `outer`, which must have this tag.
pub(crate) fn members(outer: AnyRef<'_>, tag: Tag) -> Result<Vec<AnyRef<'_>>, Rejection> {
    outer.tag().assert_eq(tag)?;
    let (mut reader, mut members) = (SliceReader::new(outer.value())?, Vec::new());
    while !reader.is_finished() {
        members.push(reader.decode()?);
    }
    Ok(members)
}

/// The first of `values` that has this tag.
pub(crate) fn tagged<'a>(values: &[AnyRef<'a>], tag: Tag) -> Option<AnyRef<'a>> {
    values.iter().copied().find(|value| value.tag() == tag)
}

pub(crate) fn malformed(part: &str) -> Rejection {
    Rejection::Malformed(format!("{part} is missing or has the wrong form"))
}
