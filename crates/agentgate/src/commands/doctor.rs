use anyhow::{Result, ensure};
use pinproof_cli::output::say;
use pinproof_sandbox::Ability;

pub async fn run() -> Result<()> {
    let abilities = pinproof_sandbox::abilities().await;
    for Ability { name, status } in &abilities {
        match status {
            Ok(what) => say(format_args!("ok       {name}: {what}"))?,
            Err(why) => say(format_args!("missing  {name}: {why}"))?,
        }
    }
    ensure!(
        abilities.iter().all(|ability| ability.status.is_ok()),
        "this machine cannot confine a server, so `agentgate mcp` needs --unconfined"
    );
    Ok(say("This machine can confine a server.")?)
}
