use serde::{Deserialize, Serialize};

use super::{Dtype, Hashed, Pin, Vector, wire};
use crate::encoding::canonical::push_frame;
use crate::encoding::{Digest, Messages};

/// What a seal holds of a row beside its id: its pin, and its content as it was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowHash(pub(crate) Digest);

impl RowHash {
    /// `text` is `None` for a seal that does not cover it. `fields` are the [digests](super::Field::digest)
    /// of the row's own values, in the order in which the pin [covers](super::Extra::covered) them.
    pub fn of(pin: &Pin, vector: Vector<'_>, text: Option<&str>, fields: &[Digest]) -> Self {
        Parts::of(pin, Some(vector), text.map(|text| Digest::of(text.as_bytes())), fields).hash()
    }

    /// As [`Self::of`], for a vector and a text that have just been found to match `pin`. Their hashes
    /// are then the pin's, and are not computed again.
    #[doc(hidden)]
    pub fn of_matching(pin: &Pin, text: Option<&str>, fields: &[Digest]) -> Self {
        // The pin's hash is of the text in NFC, and a seal's is of its bytes.
        let digest = |text: &str| {
            if text.is_ascii() { pin.source_hash } else { Digest::of(text.as_bytes()) }
        };
        Parts::of(pin, None, text.map(digest), fields).hash()
    }
}

/// Hashes many rows, in less time than one by one.
#[doc(hidden)]
#[derive(Debug, Default)]
pub struct RowHashes {
    rows: Messages,
    signed: String,
}

impl RowHashes {
    /// Adds a row, as [`RowHash::of`] takes it. `vector` is `None` if it has just been found to match `pin`.
    pub fn push(
        &mut self,
        pin: &Pin,
        vector: Option<Vector<'_>>,
        text: Option<Hashed<&str>>,
        fields: &[Digest],
    ) {
        self.signed.clear();
        wire::push_signed(&mut self.signed, pin);
        let parts = Parts::of(pin, vector, text.map(|text| text.digest()), fields);
        self.rows.push(|out| parts.write(out, self.signed.as_bytes()));
    }

    /// The hash of each, in order.
    pub fn finish(self) -> impl Iterator<Item = RowHash> {
        self.rows.digests().into_iter().map(RowHash)
    }
}

/// What a row's hash is of.
struct Parts<'a> {
    pin: &'a Pin,
    dtype: Dtype,
    vector: Digest,
    text: Option<Digest>,
    fields: &'a [Digest],
}

impl<'a> Parts<'a> {
    fn of(
        pin: &'a Pin,
        vector: Option<Vector<'_>>,
        text: Option<Digest>,
        fields: &'a [Digest],
    ) -> Self {
        let (dtype, vector) = vector.map_or((pin.dtype, pin.vec_hash), |vector| {
            let dtype = vector.first_beyond_f32().map_or(pin.dtype, |_| Dtype::F64);
            (dtype, vector.digest(dtype))
        });
        Self { pin, dtype, vector, text, fields }
    }

    fn hash(&self) -> RowHash {
        let mut bytes = Vec::with_capacity(1024);
        self.write(&mut bytes, &self.pin.signed_bytes());
        RowHash(Digest::of(&bytes))
    }

    fn write(&self, out: &mut Vec<u8>, signed: &[u8]) {
        let fixed: [&[u8]; 6] = [
            // Version 1 does not sign it.
            self.pin.kid.as_bytes(),
            signed,
            &self.pin.signature,
            <&str>::from(self.dtype).as_bytes(),
            &self.vector.0,
            self.text.as_ref().map_or(&[], |text| &text.0),
        ];
        let fields = self.fields.iter().map(|field| &field.0[..]);
        push_frame(out, "pinproof-seal-row-v1", fixed.into_iter().chain(fields));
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
                    let mut rows = RowHashes::default();
                    for vector in [Some(vector), None] {
                        rows.push(&pin, vector, Hashed::texts([text])[0], fields);
                    }
                    assert!(rows.finish().eq([plain; 2]));
                }
            }
        }
    }
}
