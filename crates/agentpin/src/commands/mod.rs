//! One module for each command: its arguments, and `run`.

pub mod agent;
pub mod attest;
pub mod bundle;
pub mod card;
pub mod check;
pub mod dns;
pub mod init;
pub mod inspect;
pub mod issue;
pub mod keygen;
pub mod mutual;
pub mod pins;
pub mod revoke;
pub mod rotate;
pub mod tools;
pub mod vector_keys;
pub mod verify;
pub mod wba;
