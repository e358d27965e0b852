//! The npm package's addon where there is no native one. It has the classes of that one that verify, with the same
//! methods, and it only converts. It reads no file and fetches nothing.

mod agent;
#[cfg(feature = "page")]
mod page;
mod pins;
mod seals;
mod trail;

use pinproof_bindings::{Failure, Outcome};
use pinproof_core::UnixTime;
use wasm_bindgen::JsError;

/// A failure is thrown with its JSON as the message, which `lib/native.js` makes an error of.
type Thrown<T> = Result<T, JsError>;

fn throw<T>(work: impl FnOnce() -> Outcome<T>) -> Thrown<T> {
    work().map_err(|failure| JsError::new(&serde_json::json!(failure).to_string()))
}

/// `given`, in seconds since 1970, or else the clock.
fn time(given: Option<f64>) -> UnixTime {
    UnixTime::from_seconds(given.unwrap_or_else(|| js_sys::Date::now() / 1000.0) as i64)
}

fn needs_native(what: &str, instead: &str) -> Failure {
    Failure::argument(format!("{what} needs the native module, and this is WebAssembly; {instead}"))
}
