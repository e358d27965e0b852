//! Runs a command.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};

use super::command::Plan;
use super::envelope::{MAX_OUTPUT_BYTES, Outcome, Status};
use crate::{Error, child};

pub(super) async fn run(
    plan: &Plan,
    passed: &[String],
    description: String,
    limit: Option<Duration>,
    max_bytes: usize,
) -> Result<Outcome, Error> {
    let Some((program, arguments)) = plan.words.split_first() else {
        return Err(Error::new("the command is empty"));
    };
    let mut command = child::command(program, passed)?;
    command.args(arguments).envs(plan.variables.iter().cloned());
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (mut child, group) = match child::spawn(&mut command) {
        Ok(started) => started,
        Err(error) => {
            return Ok(Outcome::failed(
                description,
                format_args!("cannot start {program}: {error}"),
            ));
        }
    };
    let (mut output, mut errors) = (Vec::new(), Vec::new());
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    let exit = async {
        // Kill the group on exit, since leftover processes would hold the pipes open.
        let _group = group;
        child.wait().await
    };
    let all = async {
        tokio::try_join!(
            exit,
            drain(stdout, &mut output, max_bytes),
            drain(stderr, &mut errors, MAX_OUTPUT_BYTES)
        )
    };
    let ended = tokio::time::timeout(limit.unwrap_or(Duration::MAX), all).await;
    let mut outcome = Outcome::failed(description, String::from_utf8_lossy(&errors));
    match ended {
        Ok(Ok((exit, ..))) => {
            outcome.status = if exit.success() { Status::Success } else { Status::Error };
            outcome.exit_code = exit.code().unwrap_or(-1);
        }
        Ok(Err(error)) => return Ok(Outcome::failed(outcome.command, error)),
        Err(_) => outcome.status = Status::Timeout,
    }
    Ok(Outcome { output, ..outcome })
}

async fn drain(
    pipe: Option<impl AsyncRead + Unpin>,
    bytes: &mut Vec<u8>,
    max_bytes: usize,
) -> io::Result<()> {
    let Some(pipe) = pipe else { return Ok(()) };
    if pipe.take(max_bytes as u64 + 1).read_to_end(bytes).await? > max_bytes {
        return Err(io::Error::other(format!(
            "it was killed, since it wrote over {max_bytes} bytes"
        )));
    }
    Ok(())
}
