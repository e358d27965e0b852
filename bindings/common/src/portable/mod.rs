//! What needs no files, network or threads, and so serves the WebAssembly build too.

pub mod agent;
pub mod keys;
pub mod pins;
pub mod seals;
pub mod trail;
