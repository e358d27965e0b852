//! One module for each command: its arguments, and `run`.

pub mod anchor;
pub mod audit;
pub mod copy;
pub mod delete;
pub mod ingest;
pub mod inspect;
pub mod keygen;
pub mod pin;
pub mod prove;
pub mod quarantine;
pub mod reference;
pub mod restore;
pub mod seal;
pub mod search;
pub mod sign;
pub mod verify_pin;
pub mod verify_report;
