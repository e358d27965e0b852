pub mod checkpoint;
pub mod demo;
pub mod explain;
mod judging;
pub mod keygen;
pub mod schema;
pub mod verify_intent;
