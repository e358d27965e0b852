use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::{Digest as _, Sha256};

use super::all_bytes;

/// So many messages fill the widest pass of hashing, and stay in the processor's cache.
const GROUP: usize = 32;

/// A SHA-256 hash, written `sha256:` and 64 lower-case hex digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub(crate) [u8; 32]);

/// Text that is not a [`Digest`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a hash is \"sha256:\" and 64 lower-case hex digits")]
#[non_exhaustive]
pub struct DigestError;

impl Digest {
    /// The hash of `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        // `sha2` finds the SHA extensions at run time, but has no assembly for processors without them.
        #[cfg(target_arch = "x86_64")]
        if !is_x86_feature_detected!("sha") {
            return Self::by_assembly(bytes);
        }
        Self(Sha256::digest(bytes).into())
    }

    /// The hash of each message. They are hashed side by side, which is several times as fast, by the
    /// instructions that the processor turns out to have.
    pub fn of_each(messages: &[&[u8]]) -> Vec<Self> {
        Self::of_each_after(messages, |_| {})
    }

    /// As [`Self::of_each`]. `visit` gets the position of each message just before it is hashed, so that
    /// reading it there as well waits for memory only once.
    pub(crate) fn of_each_after(messages: &[&[u8]], mut visit: impl FnMut(usize)) -> Vec<Self> {
        // Only messages of about one length can share a pass.
        let mut order = Vec::from_iter(0..messages.len());
        order.sort_by_key(|&at| messages[at].len() / 8);
        let mut digests = vec![Self([0; 32]); messages.len()];
        for positions in order.chunks(GROUP) {
            let (mut group, mut hashes) = ([&[][..]; GROUP], [[0; 32]; GROUP]);
            for (slot, &at) in group.iter_mut().zip(positions) {
                visit(at);
                *slot = messages[at];
            }
            hash_group(&group[..positions.len()], &mut hashes[..positions.len()]);
            positions.iter().zip(hashes).for_each(|(&at, hash)| digests[at] = Self(hash));
        }
        digests
    }

    #[cfg(any(target_arch = "x86_64", test))]
    fn by_assembly(bytes: &[u8]) -> Self {
        let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
        Self(std::array::from_fn(|i| digest.as_ref()[i]))
    }

    /// The 32 bytes of the hash.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// The start of the hash, for people to compare.
    pub(crate) fn fingerprint(&self) -> Fingerprint {
        Fingerprint(std::array::from_fn(|i| self.0[i]))
    }

    pub(crate) fn push_to(&self, out: &mut String) {
        let digit = |nibble: u8| nibble + if nibble < 10 { b'0' } else { b'a' - 10 };
        let digits = self.0.map(|byte| [digit(byte >> 4), digit(byte & 15)]);
        out.push_str("sha256:");
        out.push_str(str::from_utf8(digits.as_flattened()).unwrap_or_default());
    }
}

fn hash_group(messages: &[&[u8]], hashes: &mut [[u8; 32]]) {
    // A pass costs the same however few of its lanes are used.
    #[cfg(not(target_family = "wasm"))]
    if let [first, _, _, _, ..] = messages {
        // The library compares the prefixes. Its own empty one points at no memory, and glibc's `memcmp` for
        // AVX-512 then takes longer than the hashing.
        return tape_sha256::hash_many_prefixed(&first[..0], messages, hashes);
    }
    hashes.iter_mut().zip(messages).for_each(|(hash, message)| *hash = Digest::of(message).0);
}

impl FromStr for Digest {
    type Err = DigestError;

    fn from_str(text: &str) -> Result<Self, DigestError> {
        let digits = text.strip_prefix("sha256:").ok_or(DigestError)?;
        if digits.len() != 64
            || !all_bytes(digits, |byte| byte.is_ascii_digit() | matches!(byte, b'a'..=b'f'))
        {
            return Err(DigestError);
        }
        // Without branches, which random digits would defeat. Only letters have bit 6 set.
        let nibble = |at: usize| (digits.as_bytes()[at] & 15) + 9 * (digits.as_bytes()[at] >> 6);
        Ok(Self(std::array::from_fn(|i| nibble(2 * i) << 4 | nibble(2 * i + 1))))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::with_capacity(71);
        self.push_to(&mut text);
        f.write_str(&text)
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Messages that are written one after another, to be hashed side by side.
#[derive(Debug, Default)]
pub(crate) struct Messages {
    bytes: Vec<u8>,
    /// Where those end that are yet to be hashed.
    ends: Vec<usize>,
    digests: Vec<Digest>,
}

impl Messages {
    #[inline]
    pub(crate) fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.bytes);
        self.ends.push(self.bytes.len());
        if self.ends.len() == GROUP {
            self.hash_written();
        }
    }

    /// The hash of each, in order.
    pub(crate) fn digests(mut self) -> Vec<Digest> {
        self.hash_written();
        self.digests
    }

    fn hash_written(&mut self) {
        let mut start = 0;
        let message = |end| &self.bytes[std::mem::replace(&mut start, end)..end];
        self.digests.extend(Digest::of_each(&Vec::from_iter(self.ends.drain(..).map(message))));
        self.bytes.clear();
    }
}

/// The first 16 hex digits of a hash, in four groups. It is a label, too short to trust a key by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint([u8; 8]);

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let groups: Vec<_> = self.0.chunks(2).map(hex::encode).collect();
        f.write_str(&groups.join(":"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_libraries_give_the_same_hashes() {
        for bytes in (0..2000).map(|length| Vec::from_iter((0..=250).cycle().take(length))) {
            assert_eq!(Digest::by_assembly(&bytes).0, Sha256::digest(&bytes).0);
        }
    }

    #[test]
    fn messages_that_are_hashed_together_get_the_hashes_that_they_get_alone() {
        let bytes = Vec::from_iter((0..=250).cycle().take(2000));
        // Groups of every size, whose lengths are the same or else lie around the ends of blocks.
        for (count, spread) in (0..70).flat_map(|count| [0, 1, 7, 61].map(|step| (count, step))) {
            let message = |at: usize| &bytes[at..][..(3 * count + at * spread) % 700];
            let messages = Vec::from_iter((0..count).map(message));
            let alone = Vec::from_iter(messages.iter().map(|message| Digest::of(message)));
            assert_eq!(Digest::of_each(&messages), alone);
            let mut written = Messages::default();
            messages.iter().for_each(|message| written.push(|out| out.extend(*message)));
            assert_eq!(written.digests(), alone);
        }
    }

    #[test]
    fn digits_are_written_and_read_as_the_hex_crate_has_them() {
        for byte in 0..=255_u8 {
            let digest = Digest(std::array::from_fn(|i| byte.wrapping_add(i as u8)));
            assert_eq!(digest.to_string(), format!("sha256:{}", hex::encode(digest.0)));
            assert_eq!(digest.to_string().parse(), Ok(digest));
        }
        for (c, at) in ('\0'..='\u{17f}').flat_map(|c| [0, 1, 62, 63].map(|at| (c, at))) {
            let digits = format!("{}{c}{}", "0".repeat(at), "0".repeat(63 - at));
            let plain = hex::decode(&digits).ok().filter(|_| !c.is_ascii_uppercase());
            let fast = format!("sha256:{digits}").parse::<Digest>().ok();
            assert_eq!(fast.map(|digest| digest.0.to_vec()), plain, "{c:?}");
        }
        for length in [0, 63, 65] {
            assert_eq!(
                format!("sha256:{}", "0".repeat(length)).parse::<Digest>(),
                Err(DigestError)
            );
        }
    }
}
