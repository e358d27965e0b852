//! One module for each command: its arguments, and `run`.

pub mod audit;
pub mod audit_lancedb;
pub mod ingest;
pub mod inspect;
pub mod keygen;
pub mod pin;
pub mod search;
pub mod sign;
pub mod verify_pin;
