//! The gate's decisions, with no server and no transport.

#![allow(clippy::unwrap_used)]

mod approvals;
mod calls;
mod results;

use std::fs;
use std::time::Duration;

use pinproof_gate::{Acting, Caller, Cause, Config, Gate, Refusal, Tool};
use serde_json::{Value, json};
use tempfile::TempDir;

/// A gate whose home is `state`, beside the agent's folder `work`.
struct Fixture {
    gate: Gate,
    folder: TempDir,
}

impl Fixture {
    fn new(config: &str) -> Self {
        Self::with_policy(config, None)
    }

    /// `WORK` in the configuration stands for the agent's folder.
    fn with_policy(config: &str, cedar: Option<&str>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let work = folder.path().join("work");
        fs::create_dir(&work).unwrap();
        let config = format!("home = 'state'\n{}", config.replace("WORK", work.to_str().unwrap()));
        let mut config = Config::parse(&config, folder.path()).unwrap();
        if let Some(cedar) = cedar {
            config.policies.push(folder.path().join("rules.cedar"));
            fs::write(&config.policies[0], cedar).unwrap();
        }
        Self { gate: Gate::builder(config).open().unwrap(), folder }
    }

    fn path(&self, relative: &str) -> Value {
        json!({"path": self.folder.path().join(relative)})
    }

    /// A flagged call does not wait, and is refused as pending.
    async fn check(&self, caller: &str, tool: &Tool, arguments: Value) -> Result<Acting, Refusal> {
        let gating = self.gate.observe(Caller::local(caller)).reason().propose(tool, arguments);
        gating.check_within(Duration::ZERO).await
    }

    /// Runs a tool that returns `result`, and gives what the agent would see.
    async fn run(&self, tool: &str, arguments: Value, result: Value) -> Result<Value, Cause> {
        let run = async {
            let acting = self.check("agent", &Tool::without_schema(tool), arguments).await?;
            acting.run(async |_| result).await
        };
        run.await.map_err(|refusal| refusal.cause())
    }

    async fn call(&self, tool: &str, arguments: Value) -> Result<(), Cause> {
        self.run(tool, arguments, json!("done")).await.map(drop)
    }
}
