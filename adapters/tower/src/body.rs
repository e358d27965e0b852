//! Reading a body whole, to sign or check its digest, and putting it back.

use bytes::Bytes;
use http_body_util::combinators::{BoxBody, UnsyncBoxBody};
use http_body_util::{BodyExt, Empty, Full};

/// A request's body that can be put back once it has been read. Map any other kind, such as hyper's `Incoming`,
/// to one of these with `BodyExt::boxed`.
pub trait BufferedBody: BodyExt<Data = Bytes> + Unpin + Send + Sized + 'static {
    /// A body of `bytes`, which were read from one of this type.
    fn from_bytes(bytes: Bytes) -> Self;
}

#[cfg(feature = "axum")]
impl BufferedBody for axum::body::Body {
    fn from_bytes(bytes: Bytes) -> Self {
        Self::from(bytes)
    }
}

#[cfg(feature = "tonic")]
impl BufferedBody for tonic::body::Body {
    fn from_bytes(bytes: Bytes) -> Self {
        Self::new(Full::new(bytes))
    }
}

impl BufferedBody for Full<Bytes> {
    fn from_bytes(bytes: Bytes) -> Self {
        Self::new(bytes)
    }
}

impl BufferedBody for Empty<Bytes> {
    fn from_bytes(_: Bytes) -> Self {
        Self::new()
    }
}

impl BufferedBody for String {
    fn from_bytes(bytes: Bytes) -> Self {
        Self::from_utf8_lossy(&bytes).into_owned()
    }
}

impl<E: 'static> BufferedBody for BoxBody<Bytes, E> {
    fn from_bytes(bytes: Bytes) -> Self {
        Self::new(Full::new(bytes).map_err(|never| -> E { match never {} }))
    }
}

impl<E: 'static> BufferedBody for UnsyncBoxBody<Bytes, E> {
    fn from_bytes(bytes: Bytes) -> Self {
        Self::new(Full::new(bytes).map_err(|never| -> E { match never {} }))
    }
}

/// Why a body was not read.
pub(crate) enum Unread {
    TooLong,
    Broken,
}

/// All of `body`, which is left as it was but for its trailers. No signature covers those.
pub(crate) async fn read<B: BufferedBody>(body: &mut B, limit: usize) -> Result<Bytes, Unread> {
    let mut all = Vec::new();
    loop {
        let data = match body.frame().await {
            Some(Ok(frame)) => frame.into_data().unwrap_or_default(),
            Some(Err(_)) => return Err(Unread::Broken),
            None => break,
        };
        if data.len() > limit - all.len() {
            return Err(Unread::TooLong);
        }
        all.extend_from_slice(&data);
    }
    let all = Bytes::from(all);
    *body = B::from_bytes(all.clone());
    Ok(all)
}
