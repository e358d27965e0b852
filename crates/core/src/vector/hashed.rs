//! Texts and vectors that are hashed before they meet their pins, since many together take less time.

use super::{Dtype, Vector};
use crate::encoding::Digest;

/// A text or a vector, with the hash of the bytes that it is stored in.
#[derive(Clone, Copy, Debug)]
pub struct Hashed<T> {
    pub(super) value: T,
    pub(super) digest: Option<Digest>,
    /// Whether it is known to be a text in ASCII, or a vector that passes [`Vector::validate`].
    pub(super) is_plain: bool,
}

impl<T: Copy> Hashed<T> {
    /// One that is hashed when it is checked.
    pub(super) fn later(value: T) -> Self {
        Self { value, digest: None, is_plain: false }
    }

    fn each<'a>(
        values: impl Iterator<Item = Option<T>>,
        bytes: impl Fn(T) -> Option<&'a [u8]>,
        is_plain: impl Fn(T) -> bool,
    ) -> Vec<Option<Self>> {
        let mut all = Vec::from_iter(values.map(|value| value.map(Self::later)));
        let stored = all.iter_mut().flatten().filter_map(|one| Some((bytes(one.value)?, one)));
        let (messages, mut stored): (Vec<_>, Vec<_>) = stored.unzip();
        let visit = |at: usize| stored[at].is_plain = is_plain(stored[at].value);
        let digests = Digest::of_each_after(&messages, visit);
        stored.into_iter().zip(digests).for_each(|(one, digest)| one.digest = Some(digest));
        all
    }
}

impl<'a> Hashed<&'a str> {
    /// Hashes a column of texts, for [`Expected::hashed_source`](super::Expected::hashed_source).
    pub fn texts(texts: impl IntoIterator<Item = Option<&'a str>>) -> Vec<Option<Self>> {
        Self::each(texts.into_iter(), |text| Some(text.as_bytes()), str::is_ascii)
    }

    /// The hash of its bytes, which need not be in NFC.
    pub(super) fn digest(self) -> Digest {
        self.digest.unwrap_or_else(|| Digest::of(self.value.as_bytes()))
    }
}

impl<'a> Hashed<Vector<'a>> {
    /// Hashes a column of vectors, for [`Expected::hashed_vector`](super::Expected::hashed_vector).
    pub fn vectors(vectors: impl IntoIterator<Item = Option<Vector<'a>>>) -> Vec<Option<Self>> {
        let is_valid = |vector: Vector<'_>| vector.validate().is_ok();
        Self::each(vectors.into_iter(), |vector| vector.as_bytes(Dtype::F32), is_valid)
    }

    pub(super) fn digest(self, dtype: Dtype) -> Digest {
        self.digest.filter(|_| dtype == Dtype::F32).unwrap_or_else(|| self.value.digest(dtype))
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
    fn a_row_gets_the_same_verdict_hashed_with_others_as_alone() {
        let narrow = Pinner::new(PrivateKey::from_seed(&[1; 32]), "k", "m").unwrap();
        let half = [f16::from_f32(0.5)];
        let rows = [
            ("", Vector::F16(&half)),
            ("caf\u{e9}", Vector::F32(&[0.5])),
            ("cafe\u{301}", Vector::F64(&[0.5])),
            ("plain", Vector::F64(&[0.1])),
            ("plain", Vector::F32(&[0.1])),
            ("plain\n", Vector::F32(&[0.1])),
            ("plain", Vector::F32(&[f32::NAN])),
        ];
        let with_nulls = || rows.iter().flat_map(|row| [None, Some(row)]);
        let texts = Hashed::texts(with_nulls().map(|row| Some(row?.0)));
        let vectors = Hashed::vectors(with_nulls().map(|row| Some(row?.1)));
        assert!(texts.iter().map(Option::is_some).eq(with_nulls().map(|row| row.is_some())));
        for pinner in [narrow.clone(), narrow.always_f64()] {
            for &(text, vector) in &rows[..6] {
                let pin =
                    pinner.pin(text, vector, Extra::new(), UnixTime::from_seconds(0)).unwrap();
                for (&text, &vector) in texts.iter().flatten().zip(vectors.iter().flatten()) {
                    let hashed =
                        Expected::signature_only().hashed_source(text).hashed_vector(vector);
                    let alone = Expected::content(text.value, vector.value);
                    assert_eq!(hashed.check(&pin), alone.check(&pin));
                }
            }
        }
    }

    #[test]
    fn what_is_found_stays_with_its_row_though_rows_are_hashed_in_order_of_length() {
        let (odd, lengths) = (7, || (1..=100).rev().enumerate());
        let text = |(row, length)| if row == odd { "e\u{301}" } else { "eee" }.repeat(length);
        let vector = |(row, length)| vec![if row == odd { f32::NAN } else { 0.5 }; length];
        let (texts, vectors) =
            (Vec::from_iter(lengths().map(text)), Vec::from_iter(lengths().map(vector)));
        let texts = Hashed::texts(texts.iter().map(|text| Some(text.as_str())));
        let vectors = Hashed::vectors(vectors.iter().map(|vector| Some(Vector::F32(vector))));
        for (row, (text, vector)) in texts.into_iter().zip(vectors).enumerate() {
            let (text, vector) = (text.unwrap(), vector.unwrap());
            assert_eq!([text.is_plain, vector.is_plain], [row != odd; 2]);
            assert_eq!(text.digest, Some(Digest::of(text.value.as_bytes())));
            assert_eq!(vector.digest, Some(vector.value.digest(Dtype::F32)));
        }
    }
}
