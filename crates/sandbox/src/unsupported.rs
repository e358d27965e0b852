//! Systems on which nothing can be confined.

use anyhow::{Result, bail};
use tokio::process::Child;

use crate::{Ability, Observer, Plan};

const WHY: &str = "confinement needs Linux";

/// There is none on this system.
pub enum Sandbox {}

impl Sandbox {
    /// Always fails.
    pub async fn start(_: &Plan, _: Observer) -> Result<(Self, Child)> {
        bail!(WHY)
    }

    /// Cannot be called.
    pub fn terminate(&self) {}
}

/// What this system can enforce.
pub async fn abilities() -> Vec<Ability> {
    vec![Ability { name: "Linux", status: Err(WHY.into()) }]
}

/// Does nothing.
pub fn run_helper_if_asked() {}
