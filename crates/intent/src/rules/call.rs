//! The paths and hosts among a call's arguments, whatever they are named.

use std::fmt;

use percent_encoding::percent_decode_str;

use pinproof_core::encoding::{Json, Printable};

use super::hosts::Host;
use super::paths::{is_anchored, trim_trailing_dots};
use crate::Enforcement;
use crate::argument_names as names;
use crate::secrets::{is_secret_file, is_secret_path, masked};
use crate::words::{Words, split_name};

const FILE_TOOL_WORDS: Words = Words("file files dir directory folder fs");
const FILE_TOOLS: Words = Words("read write cat edit ls open view grep glob");
const NETWORK_TOOLS: Words = Words("fetch curl wget api_call");
const SHELL_WORDS: Words = Words("shell bash sh zsh powershell terminal exec cmd command");
const INTERPRETER_WORDS: Words = Words("python javascript interpreter eval repl");
const EDITOR_WORDS: Words = Words("edit replace patch");
const SENDING_WORDS: Words = Words("send upload post publish email mail webhook");
const NETWORK_PROGRAMS: Words =
    Words("curl wget nc ncat netcat socat ssh scp sftp rsync ftp telnet");
const WRAPPERS: Words = Words(
    "sudo env exec command xargs time timeout nohup nice watch sh bash zsh do then else if while !",
);

/// Longer text is a path only if its name says so.
const LONGEST_GUESS: usize = 4096;

/// What a `tool_start` touches.
#[derive(Default)]
pub(crate) struct Call {
    pub tool: String,
    paths: Vec<String>,
    secret_path: Option<String>,
    pub hosts: Vec<Host>,
    /// Whether it contacts some host, named or not.
    pub is_networked: bool,
    /// Whether its arguments can leave the machine.
    pub sends: bool,
    /// Whether its paths and hosts are taken for what it touched.
    pub is_judged_by_arguments: bool,
}

/// A string among the arguments.
struct StringArgument<'a> {
    text: &'a str,
    /// The last word of the nearest name above it.
    name: String,
    is_content: bool,
}

struct Tool {
    has_files: bool,
    has_network: bool,
    is_shell: bool,
    is_interpreter: bool,
    is_editor: bool,
    is_sender: bool,
}

impl Tool {
    fn named(tool: &str, is_served: bool) -> Self {
        let (name, words) = (tool.to_lowercase(), split_name(tool));
        let has_word = |list: Words| words.iter().any(|word| list.contains(word));
        Self {
            has_files: has_word(FILE_TOOL_WORDS)
                || FILE_TOOLS.contains(&name)
                || (name.ends_with("file") && !name.ends_with("profile")),
            has_network: name.contains("http")
                // Among MCP tools, a request is as a rule a pull request.
                || (name.contains("request") && !is_served)
                || NETWORK_TOOLS.contains(&name),
            is_shell: has_word(SHELL_WORDS),
            is_interpreter: has_word(INTERPRETER_WORDS),
            is_editor: has_word(EDITOR_WORDS),
            is_sender: has_word(SENDING_WORDS),
        }
    }

    fn takes_as_content(&self, name: &str) -> bool {
        (names::CONTENT.contains(name) && !(self.is_shell && name == "code"))
            || (self.is_editor && names::EDITOR_CONTENT.contains(name))
            || (self.has_network && name == "params")
    }
}

impl Call {
    /// The call, and the text of its arguments: the values in order, and then their names.
    pub fn read(tool: &str, arguments: &Json, enforcement: Option<Enforcement>) -> (Self, String) {
        let (kind, mut found) = (Tool::named(tool, enforcement.is_some()), Arguments::default());
        found.collect(arguments, ("", false), &kind);
        let Arguments { leaves, text } = found;
        let mut call =
            Self { tool: tool.into(), is_networked: kind.has_network, ..Self::default() };
        let (content, others): (Vec<_>, Vec<_>) = leaves.iter().partition(|leaf| leaf.is_content);
        let (folders, targets): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|leaf| names::WORKING_FOLDER.contains(&leaf.name));
        targets.into_iter().for_each(|leaf| call.add(leaf, &kind));
        // What is written or sent may well look like a path or a URL. It counts if nothing else does.
        let has_target = !call.paths.is_empty() || !call.hosts.is_empty();
        for leaf in folders.into_iter().chain(content) {
            match names::PATH.contains(&leaf.name) {
                true if kind.has_network && leaf.is_content && has_target => {
                    call.note_secret(leaf.text, is_secret_file);
                }
                false if has_target => {}
                _ => call.add(leaf, &kind),
            }
        }
        leaves.iter().filter(|_| kind.is_interpreter).for_each(|leaf| call.add_code(leaf.text));
        if kind.has_network && call.hosts.is_empty() {
            call.hosts
                .extend(leaves.iter().flat_map(|leaf| split(leaf.text)).filter_map(Host::of_url));
        }
        call.is_networked |= !call.hosts.is_empty();
        call.is_judged_by_arguments = matches!(enforcement, None | Some(Enforcement::Unconfined));
        call.sends = call.is_judged_by_arguments && (call.is_networked || kind.is_sender);
        (call, text.concat())
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.paths.iter().map(String::as_str)
    }

    pub fn secret_path(&self) -> Option<&str> {
        self.secret_path.as_deref().filter(|_| self.is_judged_by_arguments)
    }

    fn add(
        &mut self,
        &StringArgument { text, ref name, is_content }: &StringArgument<'_>,
        tool: &Tool,
    ) {
        let names_host = names::HOST.contains(name)
            || (tool.has_network && names::NETWORK_TOOL_HOST.contains(name));
        let is_short = text.len() <= LONGEST_GUESS && !text.contains('\n');
        let names_path = names::PATH.contains(name)
            || (tool.has_files
                && names::FILE_TOOL_PATH.contains(name)
                && (is_short || is_anchored(text)));
        // The path of a request, and not of a file.
        let is_route = tool.has_network && name == "path" || names_host;
        let starts_with_host = || {
            text.split_once('/').map_or(name.starts_with("host"), |(first, _)| first.contains('.'))
        };
        let is_local = !text.starts_with("//")
            && (is_anchored(text) || (tool.has_files && !starts_with_host()));
        // A pattern such as `user.name` is no file.
        let may_be_file = tool.has_files && (!is_content || text.contains('/'));
        if names::COMMAND.contains(name) || (tool.is_shell && !names_path && !names_host) {
            self.add_command(text);
        } else if let Some(path) = local_path(text) {
            self.add_path(&path);
        } else if let Some(host) = Host::of_url(text).filter(|_| names_host || !text.contains('\n'))
        {
            self.hosts.push(host);
            // To a file system it is folders with odd names, which it can climb out of.
            let climbs = text.split(['/', '\\']).any(|name| name == "..");
            if (tool.has_files && names::PATH.contains(name))
                || (climbs && (names_path || tool.has_files))
            {
                self.add_path(text);
            }
        } else if is_route && text.starts_with('/') && !text.starts_with("//") && !tool.has_files {
            self.note_secret(text, is_secret_file);
        } else if names_host && (tool.has_network || !is_local) {
            let host = Host::of_address(text);
            self.hosts.extend((tool.has_network || host != Host::Unclear).then_some(host));
        } else if names_path
            || (is_short && (is_anchored(text) || (may_be_file && is_file_name(text))))
        {
            self.add_path(text);
        } else if is_short && !text.contains(' ') {
            self.note_secret(text, is_secret_file);
        }
    }

    /// A shell can hide anything. This finds what is written out.
    fn add_command(&mut self, command: &str) {
        for part in command.split([';', '|', '&', '\n', '(', '`']) {
            let (known, mut is_wrapped, mut connects) =
                (self.hosts.len(), part.contains('='), false);
            for (position, word) in split(part).enumerate() {
                let program = word.rsplit('/').next().unwrap_or_default();
                connects |= NETWORK_PROGRAMS.contains(program)
                    && (position == 0 || (is_wrapped && word == program));
                is_wrapped |= WRAPPERS.contains(program);
                let word = word.trim_start_matches('@');
                let is_installed = position == 0
                    && ["/bin/", "/usr/"].iter().any(|folder| word.starts_with(folder));
                if let Some(path) = local_path(word) {
                    self.add_path(&path);
                } else if let Some(host) = Host::of_url(word) {
                    self.hosts.push(host);
                } else if !is_installed
                    && word != "/dev/null"
                    && (is_anchored(word) || (word.contains('/') && program.contains('.')))
                {
                    self.add_path(word);
                } else {
                    self.note_secret(word, is_secret_file);
                }
            }
            self.is_networked |= connects;
            // A program alone may have its URL in the next argument.
            if connects && self.hosts.len() == known && split(part).nth(1).is_some() {
                self.hosts.push(Host::Unnamed);
            }
        }
    }

    /// In a program's source, only URLs and the names of secrets' files can be told from the code.
    fn add_code(&mut self, code: &str) {
        for word in code.split(['(', ',', '`']).flat_map(split) {
            match Host::of_url(word) {
                Some(host) => self.hosts.push(host),
                None => self.note_secret(word, is_secret_file),
            }
        }
    }

    fn add_path(&mut self, path: &str) {
        self.note_secret(path, is_secret_path);
        self.paths.push(path.into());
    }

    fn note_secret(&mut self, path: &str, is_secret: fn(&str) -> bool) {
        if self.secret_path.is_none() && (is_secret(path) || is_secret(trim_trailing_dots(path))) {
            self.secret_path = Some(path.into());
        }
    }
}

/// The tool, and its first host or else its first path. Beside a host, a path can be what is sent.
impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printable::quoted(&self.tool).fmt(f)?;
        match (self.hosts.first(), self.paths.first()) {
            (Some(host), _) => write!(f, " at {host}"),
            (None, Some(path)) if !self.is_networked => write!(f, " on {}", printable_path(path)),
            _ => Ok(()),
        }
    }
}

#[derive(Default)]
struct Arguments<'a> {
    leaves: Vec<StringArgument<'a>>,
    /// The values, and the names.
    text: [String; 2],
}

impl<'a> Arguments<'a> {
    fn collect(&mut self, value: &'a Json, (name, is_content): (&str, bool), tool: &Tool) {
        match value {
            Json::Null => return,
            Json::List(items) => {
                return items.iter().for_each(|item| self.collect(item, (name, is_content), tool));
            }
            Json::Object(members) => {
                for (key, value) in members {
                    self.text[1].extend([key, "\n"]);
                    if key.contains('/') {
                        self.leaves.push(StringArgument {
                            text: key,
                            name: name.into(),
                            is_content,
                        });
                    }
                    // Below a path that is used as a name stands the file's content.
                    let name = if key.contains('/') { "content".into() } else { label(key) };
                    self.collect(value, (&name, is_content || tool.takes_as_content(&name)), tool);
                }
                return;
            }
            Json::Text(leaf) => {
                self.leaves.push(StringArgument { text: leaf, name: name.into(), is_content });
                self.text[0].push_str(leaf);
            }
            Json::Flag(flag) => self.text[0].push_str(if *flag { "True" } else { "False" }),
            number => self.text[0].push_str(&number.to_string()),
        }
        self.text[0].push('\n');
    }
}

/// A path, for a message.
pub(super) fn printable_path(path: &str) -> String {
    Printable::quoted(&masked(path)).to_string()
}

/// `file_name` counts as `file`. No listed word is long, and a long one would be copied for each leaf.
fn label(name: &str) -> String {
    let is_listed =
        |word| [names::PATH, names::HOST, names::COMMAND].iter().any(|list| list.contains(word));
    match &split_name(name)[..] {
        [.., before, last] if last.starts_with("name") && names::FORM.contains(last) => before,
        [.., before, last] if names::FORM.contains(last) && is_listed(before) => before,
        [.., last] => last,
        [] => "",
    }
    .chars()
    .take(16)
    .collect()
}

fn split(command: &str) -> impl Iterator<Item = &str> {
    command
        .split(|c: char| c.is_whitespace() || "\"'<>=)".contains(c))
        .filter(|word| !word.is_empty())
}

fn is_file_name(text: &str) -> bool {
    let has_ending =
        text.rsplit_once('.').is_some_and(|(_, ending)| ending.starts_with(char::is_alphabetic));
    let is_pattern = text.contains('*') && !text.contains('/');
    !text.contains(' ') && !is_pattern && (has_ending || text.contains(['/', '\\']))
}

/// The path of a `file:` URL. A host there makes it a share's, which is under no local path.
fn local_path(text: &str) -> Option<String> {
    let rest =
        text.split_at_checked(5).filter(|(scheme, _)| scheme.eq_ignore_ascii_case("file:"))?.1;
    let path =
        match rest.strip_prefix("//").map(|rest| rest.strip_prefix("localhost").unwrap_or(rest)) {
            Some(share) if !share.starts_with('/') => format!("%{share}"),
            local => local.unwrap_or(rest).into(),
        };
    (!rest.starts_with(' ')).then(|| percent_decode_str(&path).decode_utf8_lossy().into())
}
