use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args as _, Command};
use pinproof_cli::files;
use pinproof_cli::output::{note, say};
use pinproof_core::encoding::{Printable, decode_text};
use pinproof_io::fs::{self, Permissions};

use crate::clients::{self, Configuration, Entry, Wrapping};

/// Claude Code keeps its history in the same file.
const MAX_FILE_BYTES: usize = 64 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The client's configuration [default: those of Claude Desktop, Claude Code, Cursor and VS Code, for you and
    /// for the project in the working folder]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Only this server. It can be repeated
    #[arg(long, value_name = "NAME")]
    server: Vec<String>,
    /// Say what would change, and write nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
pub struct WrapArgs {
    #[command(flatten)]
    args: Args,
    /// More flags for `agentgate mcp`, such as --allow-host api.github.com. A server that has the gate gets them too
    #[arg(last = true, value_name = "FLAG")]
    flags: Vec<String>,
}

pub fn wrap(WrapArgs { args, flags }: &WrapArgs) -> Result<()> {
    check_flags(flags)?;
    // A client that is started from a desktop does not have the shell's PATH.
    let program = std::env::current_exe()?
        .into_os_string()
        .into_string()
        .ok()
        .context("the gate's own path is not UTF-8")?;
    let has_changed = edit_all(args, |entry, file| {
        let was_wrapped = entry.is_wrapped();
        Ok(
            match (was_wrapped, entry.wrap(&Wrapping { program: &program, file, flags })?.join(" "))
            {
                (true, added) if added.is_empty() => "has the gate already".into(),
                (true, added) => format!("also gets {added}"),
                (false, granted) if granted.is_empty() => "gets the gate".into(),
                (false, granted) => format!("gets the gate, with {granted}"),
            },
        )
    })?;
    if has_changed {
        note(
            "A local server has only the paths and hosts that are shown. Add one with: agentgate wrap --server NAME -- --allow-host HOST",
        );
    }
    Ok(())
}

pub fn unwrap(args: &Args) -> Result<()> {
    let edit = |entry: &Entry, _: &Path| match entry.is_wrapped() {
        true => entry.unwrap().map(|()| "loses the gate".into()),
        false => Ok("has no gate".into()),
    };
    edit_all(args, edit).map(drop)
}

/// So that a mistake shows here, and not as a server that never starts.
fn check_flags(flags: &[String]) -> Result<()> {
    let parse = |server: [&str; 2]| {
        super::mcp::Args::augment_args(Command::new("agentgate mcp"))
            .no_binary_name(true)
            .try_get_matches_from(flags.iter().map(|flag| &**flag).chain(server))
    };
    let outcome = parse(["--", "server"])
        .or_else(|why| parse(["--url", "https://example.com"]).map_err(|_| why));
    outcome.map(drop).map_err(|why| {
        anyhow::anyhow!(
            "{}",
            why.to_string().lines().next().unwrap_or_default().trim_start_matches("error: ")
        )
    })
}

/// Whether any file has changed. One entry or file that cannot be edited does not hold up the others.
fn edit_all(args: &Args, edit: impl Fn(&Entry, &Path) -> Result<String>) -> Result<bool> {
    let paths = if args.files.is_empty() { clients::known_files() } else { args.files.clone() };
    ensure!(!paths.is_empty(), "no client's configuration is in its usual place; name the file");
    let (mut seen, mut failures, mut has_changed) = (Vec::new(), 0, false);
    for path in paths {
        let mut edit_file = || {
            let (path, bytes) = (std::path::absolute(&path)?, files::read(&path, MAX_FILE_BYTES)?);
            ensure!(bytes.len() <= MAX_FILE_BYTES, "it is over {MAX_FILE_BYTES} bytes");
            let text = decode_text(&bytes)?;
            let configuration = Configuration::parse(&text)?;
            say(path.display())?;
            for entry in configuration
                .entries()
                .into_iter()
                .filter(|entry| args.server.is_empty() || args.server.contains(&entry.name))
            {
                let outcome = edit(&entry, &path).inspect_err(|_| failures += 1);
                say(format_args!(
                    "  {} {}",
                    Printable::quoted(&entry.name),
                    outcome.unwrap_or_else(|why| format!("is left as it is: {why:#}"))
                ))?;
                seen.push(entry.name);
            }
            let new = Some(configuration.text()).filter(|new| *new != text && !args.dry_run);
            new.map(|new| save(&path, &bytes, &new)).transpose().map(|saved| saved.is_some())
        };
        match edit_file() {
            Ok(is_saved) => has_changed |= is_saved,
            Err(why) => {
                note(format_args!("error: cannot use {}: {why:#}", path.display()));
                failures += 1;
            }
        }
    }
    if args.dry_run {
        say("This was a dry run, and nothing was written.")?;
    } else if has_changed {
        say("Restart the client to apply this.")?;
    }
    ensure!(failures == 0, "not all of it could be done");
    let unknown = args.server.iter().find(|name| !seen.contains(name));
    ensure!(
        unknown.is_none(),
        "there is no server {}",
        Printable::quoted(unknown.map_or("", String::as_str))
    );
    ensure!(!seen.is_empty(), "no server is listed under mcpServers or servers");
    Ok(has_changed)
}

/// The backup is in the gate's home. It holds the servers' tokens, and beside the file a server or Git could get it.
fn save(path: &Path, old: &[u8], new: &str) -> Result<()> {
    let folder = pinproof_gate::Home::open(None)?.path().join("backups");
    fs::create_private_folder(&folder)?;
    let (time, name) = (
        pinproof_io::now().to_string().replace([':', '-'], ""),
        path.file_name().unwrap_or_default().to_string_lossy(),
    );
    let backup = folder.join(format!(
        "{time}-{}-{}",
        hex::encode(*pinproof_io::random::<4>()?),
        name.trim_start_matches('.')
    ));
    fs::write_new(&backup, old, Permissions::Private).context("cannot write its backup")?;
    ensure!(
        files::read(path, MAX_FILE_BYTES)? == old,
        "the client has just changed it; close the client, and try again"
    );
    let permissions = path.metadata()?.permissions();
    fs::replace(path, new.as_bytes(), Permissions::Private)?;
    std::fs::set_permissions(path, permissions)?;
    Ok(say(format_args!("  The backup is {}", backup.display()))?)
}
