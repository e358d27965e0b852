use serde::{Deserialize, Serialize};

use super::{Dtype, Pin, Vector, wire};
use crate::encoding::Digest;
use crate::encoding::canonical::frame;

/// What a seal holds of a row beside its id: its pin, and its content as it was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowHash(pub(crate) Digest);

impl RowHash {
    /// `text` is `None` for a seal that does not cover it. `fields` are the [digests](super::Field::digest)
    /// of the row's own values, in the order in which the pin [covers](super::Extra::covered) them.
    pub fn of(pin: &Pin, vector: Vector<'_>, text: Option<&str>, fields: &[Digest]) -> Self {
        let dtype = vector.first_beyond_f32().map_or(pin.dtype, |_| Dtype::F64);
        let text = text.map(|text| Digest::of(text.as_bytes()));
        Self::of_digests(pin, (dtype, vector.digest(dtype)), text, fields)
    }

    /// As [`Self::of`], for a vector and a text that have just been found to match `pin`. Their hashes
    /// are then the pin's, and are not computed again.
    #[doc(hidden)]
    pub fn of_matching(pin: &Pin, text: Option<&str>, fields: &[Digest]) -> Self {
        // The pin's hash is of the text in NFC, and a seal's is of its bytes.
        let digest = |text: &str| {
            if text.is_ascii() { pin.source_hash } else { Digest::of(text.as_bytes()) }
        };
        Self::of_digests(pin, (pin.dtype, pin.vec_hash), text.map(digest), fields)
    }

    fn of_digests(
        pin: &Pin,
        (dtype, vector): (Dtype, Digest),
        text: Option<Digest>,
        fields: &[Digest],
    ) -> Self {
        let signed = wire::signed_bytes(pin);
        let fixed: [&[u8]; 6] = [
            // Version 1 does not sign it.
            pin.kid.as_bytes(),
            &signed,
            &pin.signature,
            <&str>::from(dtype).as_bytes(),
            &vector.0,
            text.as_ref().map_or(&[], |text| &text.0),
        ];
        let parts =
            Vec::from_iter(fixed.into_iter().chain(fields.iter().map(|field| &field.0[..])));
        Self(Digest::of(&frame("pinproof-seal-row-v1", &parts)))
    }
}

#[cfg(test)]
mod tests {
    use half::f16;

    use super::*;
    use crate::UnixTime;
    use crate::keys::PrivateKey;
    use crate::vector::{Expected, Extra, Pinner};

    #[test]
    fn a_matching_row_has_the_same_hash_either_way() {
        let narrow = Pinner::new(PrivateKey::from_seed(&[1; 32]), "k", "m").unwrap();
        let half = [f16::from_f32(0.1)];
        let vectors =
            [Vector::F16(&half), Vector::F32(&[0.1]), Vector::F64(&[0.5]), Vector::F64(&[0.1])];
        let texts = ["", "plain", "caf\u{e9}", "cafe\u{301}", "q\u{301}", "\u{212b}"];
        for pinner in [narrow.clone(), narrow.always_f64()] {
            for (vector, text) in
                vectors.into_iter().flat_map(|vector| texts.map(|text| (vector, text)))
            {
                let pin =
                    pinner.pin(text, vector, Extra::new(), UnixTime::from_seconds(0)).unwrap();
                assert_eq!(Expected::content(text, vector).check(&pin), Ok(()));
                for (text, fields) in [(Some(text), &[Digest::of(b"f")][..]), (None, &[])] {
                    let plain = RowHash::of(&pin, vector, text, fields);
                    assert_eq!(RowHash::of_matching(&pin, text, fields), plain);
                }
            }
        }
    }
}
