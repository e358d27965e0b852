//! One server in a client's configuration, with or without the gate before it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use jsonc_parser::cst::{CstArray, CstInputValue, CstObject, ObjectPropName};
use serde_json::Value;

use super::grants;

/// They hand the work to a service, another user or another machine, which a sandbox would only cut them off from.
const LAUNCHERS: [&str; 5] = ["docker", "podman", "ssh", "sudo", "kubectl"];
/// Only the client knows what to do with these.
const CLIENT_SIGN_IN: [&str; 3] = ["oauth", "auth", "headersHelper"];

pub struct Entry {
    pub name: String,
    object: CstObject,
    project: Option<PathBuf>,
}

pub struct Wrapping<'a> {
    pub program: &'a str,
    /// The configuration's own file, which can turn the gate off.
    pub file: &'a Path,
    /// More flags for `agentgate mcp`.
    pub flags: &'a [String],
}

fn strings(array: &CstArray) -> Result<Vec<String>> {
    let items = array.elements().into_iter().map(|item| item.as_string_lit()?.decoded_value().ok());
    items.collect::<Option<_>>().context("its args are not all strings")
}

impl Entry {
    pub(super) fn new(name: String, object: CstObject, project: Option<PathBuf>) -> Self {
        Self { name, object, project }
    }

    fn text(&self, key: &str) -> Option<String> {
        self.object.get(key)?.value()?.as_string_lit()?.decoded_value().ok()
    }

    fn arguments(&self) -> Result<Vec<String>> {
        self.object.get("args").map_or(Ok(Vec::new()), |_| {
            strings(&self.object.array_value("args").context("its args are not a list")?)
        })
    }

    pub fn is_wrapped(&self) -> bool {
        let is_gate = self.text("command").is_some_and(|command| {
            Path::new(&command).file_stem().is_some_and(|name| name == "agentgate")
        });
        is_gate
            && self
                .arguments()
                .is_ok_and(|arguments| arguments.first().is_some_and(|first| first == "mcp"))
    }

    /// Puts the gate before it, or adds to the flags of one that is there. It gives the new flags that grant
    /// something. If it fails, nothing has changed.
    pub fn wrap(&self, Wrapping { program, file, flags }: &Wrapping<'_>) -> Result<Vec<String>> {
        let arguments = self.arguments()?;
        if self.is_wrapped() {
            let is_there =
                flags.is_empty() || arguments.windows(flags.len()).any(|given| given == *flags);
            let end = arguments.iter().position(|word| word == "--").unwrap_or(arguments.len());
            let added = if is_there { Vec::new() } else { flags.to_vec() };
            self.insert_arguments(end, &added);
            return Ok(added);
        }
        let start = ["mcp".into(), format!("--name={}", self.name)];
        let Some(command) = self.text("command") else {
            let remote = self.make_local()?;
            self.set("command", program);
            self.insert_arguments(0, &[&start, &remote[..], flags].concat());
            return Ok(flags.to_vec());
        };
        ensure!(
            !command.contains(' ') || command.contains("${") || Path::new(&command).is_file(),
            "its command is several words; put all but the first in its args"
        );
        let is_launcher = Path::new(&command)
            .file_stem()
            .is_some_and(|name| LAUNCHERS.iter().any(|launcher| name == *launcher));
        let mut grants = if is_launcher && !flags.iter().any(|flag| flag == "--unconfined") {
            vec!["--unconfined".into()]
        } else {
            Vec::new()
        };
        if !is_launcher {
            let variables = self.object.object_value("env").and_then(|env| env.to_serde_value());
            let project = self.project.as_deref().or_else(|| {
                file.ancestors()
                    .find(|folder| super::OF_PROJECT.iter().any(|name| folder.join(name) == **file))
            });
            grants.extend(grants::infer(&arguments, &variables.unwrap_or_default(), project)?);
        }
        grants.extend_from_slice(flags);
        // The sandbox keeps a project's own files from being changed, and Git has to read those.
        let is_in_project = super::OF_PROJECT.iter().any(|name| file.ends_with(name));
        let reserve = (!is_in_project).then(|| format!("--reserve={}", file.display()));
        self.set("command", program);
        self.insert_arguments(
            0,
            &[&start, reserve.as_slice(), &grants, &["--".into(), command]].concat(),
        );
        Ok(grants)
    }

    /// Turns a remote entry into one with a command, and gives the flags that stand for what it had. The headers
    /// become variables of the same names, so their values stay off the command line.
    fn make_local(&self) -> Result<Vec<String>> {
        let url = self.text("url").context("it has neither a command nor a url")?;
        ensure!(
            self.text("type")
                .map_or(!url.trim_end_matches('/').ends_with("/sse"), |kind| kind != "sse"),
            "it uses the old SSE transport, and the gate speaks streamable HTTP"
        );
        if let Some(key) = CLIENT_SIGN_IN
            .into_iter()
            .chain(["env", "args"])
            .find(|key| self.object.get(key).is_some())
        {
            bail!("it has {key}, so write its `agentgate mcp --url` by hand");
        }
        if !url.contains("${") {
            crate::mcp::remote::parse_url(&url)?;
        }
        let headers = self
            .object
            .object_value("headers")
            .into_iter()
            .flat_map(|headers| headers.properties());
        let flags = [format!("--url={url}")]
            .into_iter()
            .chain(
                headers
                    .filter_map(|header| Some(format!("--header-env={}", header.decoded_name()?))),
            )
            .collect();
        self.rename("url", "command");
        self.rename("headers", "env");
        self.set("type", "stdio");
        Ok(flags)
    }

    /// Takes the gate away.
    pub fn unwrap(&self) -> Result<()> {
        let arguments = self.arguments()?;
        let end = arguments.iter().position(|word| word == "--");
        if let Some((end, command)) = end.and_then(|end| Some((end, arguments.get(end + 1)?))) {
            self.set("command", command);
            self.remove_arguments(end + 2);
            return Ok(());
        }
        let url = arguments.iter().find_map(|word| word.strip_prefix("--url="));
        let has_own_headers =
            arguments.iter().any(|word| word.starts_with("--bearer-env") || word == "--header-env");
        let variables = self.object.object_value("env").map(|env| env.properties());
        for name in variables.iter().flatten().filter_map(|variable| variable.decoded_name()) {
            ensure!(
                arguments.contains(&format!("--header-env={name}")),
                "its variable {name:?} is no header, and a remote entry has no place for it"
            );
        }
        self.set(
            "command",
            url.filter(|_| !has_own_headers).context("`agentgate wrap` did not write it")?,
        );
        self.remove_arguments(arguments.len());
        self.rename("command", "url");
        self.rename("env", "headers");
        self.set("type", "http");
        Ok(())
    }

    /// Changes a member, if it is there.
    fn set(&self, key: &str, value: &str) {
        self.object.get(key).into_iter().for_each(|member| member.set_value(value.into()));
    }

    fn rename(&self, key: &str, new: &str) {
        if let Some(ObjectPropName::String(name)) =
            self.object.get(key).and_then(|member| member.name())
        {
            name.set_raw_value(Value::from(new).to_string());
        }
    }

    fn insert_arguments(&self, at: usize, words: &[String]) {
        let list = self.object.array_value_or_set("args");
        words
            .iter()
            .zip(at..)
            .for_each(|(word, index)| _ = list.insert(index, CstInputValue::String(word.clone())));
    }

    fn remove_arguments(&self, count: usize) {
        let words = self.object.array_value("args").map(|list| list.elements()).unwrap_or_default();
        match self.object.get("args") {
            Some(member) if count >= words.len() => member.remove(),
            _ => words.into_iter().take(count).for_each(|word| word.remove()),
        }
    }
}
