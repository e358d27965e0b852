//! Compiles the Rust examples of the guides.

#[cfg(doctest)]
#[doc = include_str!("../../docs/contracts.md")]
struct Contracts;

#[cfg(doctest)]
#[doc = include_str!("../../docs/library.md")]
struct Library;

#[cfg(doctest)]
#[doc = include_str!("../../docs/middleware.md")]
struct Middleware;
