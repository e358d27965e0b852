//! One module for each command: its arguments, and `run`.

pub mod audit;
pub mod copy;
pub mod ingest;
pub mod inspect;
pub mod keygen;
pub mod pin;
pub mod prove;
pub mod reference;
pub mod seal;
pub mod search;
pub mod sign;
pub mod verify_pin;
pub mod verify_report;
