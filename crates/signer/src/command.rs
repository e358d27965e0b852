//! Keys behind a signer command, whose protocol is in `docs/keys.md`.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use pinproof_core::encoding::Printable;

use crate::Problem;
use crate::external::{self, Backend, Curve, Opened, TIMEOUT_VARIABLE};

const MAX_OUTPUT_BYTES: usize = 16 << 10;
const TIMEOUT_SECONDS: u64 = 30;

/// A program and its arguments. It prints only the program, since an argument may be a secret.
#[derive(Clone)]
pub struct CommandLine {
    program: String,
    arguments: Vec<String>,
}

impl CommandLine {
    /// Reads what follows `command:`. Quotes group words, and nothing is expanded.
    pub fn parse(text: &str) -> Result<Self, Problem> {
        // No argument can hold a NUL, so one stands in for the # that would start a comment.
        let words = shlex::split(&text.replace('#', "\0")).filter(|_| !text.contains('\0'));
        let words = words.ok_or_else(|| Problem::setting("the command has an unclosed quote"))?;
        let mut words = words.into_iter().map(|word| word.replace('\0', "#"));
        match words.next() {
            Some(program) if !program.is_empty() && !program.contains('=') => {
                Ok(Self { program, arguments: words.collect() })
            }
            _ => Err(Problem::setting(
                "command: takes a program and its arguments; no shell runs it, so it sets no variable",
            )),
        }
    }

    /// The words that name a file, such as the program or its script.
    pub fn files(&self) -> Vec<PathBuf> {
        let words = std::iter::once(&self.program).chain(&self.arguments);
        words.map(PathBuf::from).filter(|path| path.is_file()).collect()
    }

    pub fn open(&self, curve: Curve) -> Result<Opened, Problem> {
        // So that the same program runs after the process has changed its folder.
        let program = match self.program.contains(std::path::is_separator) {
            true => std::path::absolute(Path::new(&self.program)).map_err(Problem::command)?,
            false => PathBuf::from(&self.program),
        };
        let (arguments, timeout) = (self.arguments.clone(), external::timeout(TIMEOUT_SECONDS)?);
        let signer = SignerCommand { program, arguments, curve, timeout };
        let public_key = signer.run("public-key", &[])?;
        Ok(Opened { backend: Box::new(signer), public_key })
    }
}

impl fmt::Display for CommandLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "command:{}", Printable::new(&self.program))
    }
}

struct SignerCommand {
    program: PathBuf,
    arguments: Vec<String>,
    curve: Curve,
    timeout: Duration,
}

impl Backend for SignerCommand {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Problem> {
        self.run("sign", message)
    }
}

impl SignerCommand {
    fn run(&self, operation: &str, input: &[u8]) -> Result<Vec<u8>, Problem> {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).arg(operation).env("PINPROOF_KEY_TYPE", self.curve.name());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let child = command.spawn().map_err(|error| {
            Problem::command(format!("cannot start the signer command: {error}"))
        })?;
        let output = Running(child).finish(input, self.timeout).map_err(|error| {
            Problem::command(format!("the signer command failed at `{operation}`: {error}"))
        })?;
        Ok(from_base64(&output).unwrap_or(output))
    }
}

/// A child that is killed, with all that it started, unless it has ended.
struct Running(Child);

impl Running {
    fn finish(mut self, input: &[u8], timeout: Duration) -> io::Result<Vec<u8>> {
        let deadline = Instant::now() + timeout;
        let late = || {
            let seconds = timeout.as_secs();
            io::Error::other(format!("it took over {seconds} s; {TIMEOUT_VARIABLE} sets the limit"))
        };
        let pipes = (self.0.stdin.take(), self.0.stdout.take(), self.0.stderr.take());
        let (Some(mut stdin), Some(stdout), Some(stderr)) = pipes else {
            return Err(io::Error::other("it has no pipes"));
        };
        let input = input.to_vec();
        // A command that does not read all of its input is judged by its answer.
        in_background(move || stdin.write_all(&input))?;
        let output = in_background(move || pinproof_io::fs::read_from(stdout, MAX_OUTPUT_BYTES))?;
        let complaint = in_background(move || last_line(stderr))?;

        let output = output.recv_timeout(timeout).map_err(|_| late())??;
        if output.len() > MAX_OUTPUT_BYTES {
            return Err(io::Error::other(format!("it wrote over {MAX_OUTPUT_BYTES} bytes")));
        }
        let status = self.wait_until(deadline)?.ok_or_else(late)?;
        if status.success() && !output.is_empty() {
            return Ok(output);
        }
        // Something that it left running may hold the pipe open.
        let complaint = complaint.recv_timeout(Duration::from_secs(1)).unwrap_or_default();
        let what = if status.success() { "it wrote nothing".into() } else { status.to_string() };
        Err(io::Error::other(match complaint {
            Some(line) => format!("{what}: {}", Printable::new(&line).cut(300)),
            None => what,
        }))
    }

    fn wait_until(&mut self, deadline: Instant) -> io::Result<Option<ExitStatus>> {
        loop {
            let status = self.0.try_wait()?;
            if status.is_some() || Instant::now() >= deadline {
                return Ok(status);
            }
            thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !matches!(self.0.try_wait(), Ok(None)) {
            return;
        }
        #[cfg(unix)]
        {
            use rustix::process::{Pid, Signal, kill_process_group};
            let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        }
        if self.0.kill().is_ok() {
            let _ = self.0.wait();
        }
    }
}

fn in_background<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<Receiver<T>> {
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        let _ = sender.send(work());
    })?;
    Ok(receiver)
}

/// Reads to the end, so that the writer never blocks, and keeps only a little.
fn last_line(mut stream: impl Read) -> Option<String> {
    let (mut tail, mut chunk) = (Vec::new(), [0; 4096]);
    while let Ok(count @ 1..) = stream.read(&mut chunk) {
        tail.drain(..tail.len().saturating_sub(chunk.len()));
        tail.extend_from_slice(&chunk[..count]);
    }
    String::from_utf8_lossy(&tail).trim().lines().next_back().map(String::from)
}

/// In either alphabet, padded or not, and on any number of lines.
fn from_base64(output: &[u8]) -> Option<Vec<u8>> {
    let text = str::from_utf8(output).ok()?.split_ascii_whitespace().collect::<String>();
    let text = text.trim_end_matches('=');
    STANDARD_NO_PAD.decode(text).or_else(|_| URL_SAFE_NO_PAD.decode(text)).ok()
}
