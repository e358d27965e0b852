//! The paths and hosts among a call's arguments, whatever they are named.

use std::fmt;

use percent_encoding::percent_decode_str;

use super::hosts::Host;
use super::paths::is_anchored;
use super::secrets::{is_secret_file, is_secret_path};
use crate::encoding::Printable;
use crate::encoding::exact::Json;

const PATH_NAMES: &str = "path paths file files filename filenames filepath filepaths pathname dir dirs \
    directory directories folder folders cwd workdir";
const FILE_TOOL_PATH_NAMES: &str = "source src destination dest dst target from to root location";
const HOST_NAMES: &str = "url urls uri uris href endpoint host hostname";
const NETWORK_TOOL_HOST_NAMES: &str = "destination domain server address proxy";
const COMMAND_NAMES: &str = "cmd command commands script argv";
const CONTENT_NAMES: &str = "content contents text body data payload json headers message prompt query \
    pattern regex diff patch edits code string str description title comment summary";

const FILE_TOOL_WORDS: &str = "file files dir directory folder fs";
const FILE_TOOLS: &str = "read write cat edit ls open view grep glob";
const NETWORK_TOOLS: &str = "fetch curl wget api_call";
const SHELL_WORDS: &str = "shell bash sh zsh powershell terminal exec";
const SENDING_WORDS: &str = "send upload post publish email mail webhook";
const NETWORK_PROGRAMS: &str = "curl wget nc ncat netcat socat ssh scp sftp rsync ftp telnet";
const WRAPPERS: &str =
    "sudo env exec command xargs time timeout nohup nice watch sh bash zsh do then else if while !";

/// Longer text is a path only if its name says so.
const LONGEST_GUESS: usize = 4096;

/// What a `tool_start` touches.
#[derive(Default)]
pub(in crate::trail) struct Call {
    pub tool: String,
    paths: Vec<String>,
    secret_path: Option<String>,
    pub hosts: Vec<Host>,
    /// Whether it contacts some host, named or not.
    pub is_networked: bool,
    /// Whether its arguments can leave the machine.
    pub sends: bool,
}

/// A string among the arguments.
struct Leaf<'a> {
    text: &'a str,
    /// The last word of the nearest name above it.
    name: String,
    is_content: bool,
}

struct Tool {
    has_files: bool,
    has_network: bool,
    is_shell: bool,
}

impl Call {
    /// The call, and the text of its arguments: the values in order, and then their names.
    pub fn read(tool: &str, arguments: &Json) -> (Self, String) {
        let (mut leaves, mut text) = (Vec::new(), [String::new(), String::new()]);
        collect(arguments, "", false, &mut leaves, &mut text);
        let (name, words) = (tool.to_lowercase(), words(tool));
        let has_word = |list| words.iter().any(|word| is_in(list, word));
        let kind = Tool {
            has_files: has_word(FILE_TOOL_WORDS)
                || is_in(FILE_TOOLS, &name)
                || (name.ends_with("file") && !name.ends_with("profile")),
            has_network: name.contains("http")
                || name.contains("request")
                || is_in(NETWORK_TOOLS, &name),
            is_shell: has_word(SHELL_WORDS),
        };
        let mut call =
            Self { tool: tool.into(), is_networked: kind.has_network, ..Self::default() };
        let (content, others): (Vec<_>, Vec<_>) = leaves.iter().partition(|leaf| leaf.is_content);
        others.into_iter().for_each(|leaf| call.add(leaf, &kind));
        // What is written or sent may well look like a path or a URL. It counts if nothing else does.
        let has_target = !call.paths.is_empty() || !call.hosts.is_empty();
        let is_local_path = |leaf: &Leaf<'_>| !kind.has_network && is_in(PATH_NAMES, &leaf.name);
        let counted = content.into_iter().filter(|leaf| !has_target || is_local_path(leaf));
        counted.for_each(|leaf| call.add(leaf, &kind));
        if kind.has_network && call.hosts.is_empty() {
            call.hosts
                .extend(leaves.iter().flat_map(|leaf| split(leaf.text)).filter_map(Host::of_url));
        }
        call.is_networked |= !call.hosts.is_empty();
        call.sends = call.is_networked || has_word(SENDING_WORDS);
        (call, text.concat())
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.paths.iter().map(String::as_str)
    }

    pub fn secret_path(&self) -> Option<Printable<'_>> {
        self.secret_path.as_deref().map(Printable::quoted)
    }

    fn add(&mut self, &Leaf { text, ref name, .. }: &Leaf<'_>, tool: &Tool) {
        let names_host =
            is_in(HOST_NAMES, name) || (tool.has_network && is_in(NETWORK_TOOL_HOST_NAMES, name));
        let names_path =
            is_in(PATH_NAMES, name) || (tool.has_files && is_in(FILE_TOOL_PATH_NAMES, name));
        // The path of a request, and not of a file.
        let is_route = tool.has_network && name == "path" || names_host;
        let is_short = text.len() <= LONGEST_GUESS && !text.contains('\n');
        let starts_with_host =
            || text.split_once('/').map_or(name.starts_with("host"), |it| it.0.contains('.'));
        let is_local = is_anchored(text) || (tool.has_files && !starts_with_host());
        if is_in(COMMAND_NAMES, name) || (tool.is_shell && !names_path && !names_host) {
            self.add_command(text);
        } else if let Some(path) = local_path(text) {
            self.add_path(&path);
        } else if let Some(host) = Host::of_url(text).filter(|_| names_host || !text.contains('\n'))
        {
            self.hosts.push(host);
            // To a file system it is folders with odd names, which it climbs out of.
            if (names_path || tool.has_files) && text.contains("/../") {
                self.add_path(text);
            }
        } else if is_route && text.starts_with('/') && !text.starts_with("//") && !tool.has_files {
            self.note_secret(text, is_secret_file);
        } else if names_host && (tool.has_network || !is_local) {
            let host = Host::of_address(text);
            self.hosts.extend((tool.has_network || host != Host::Unclear).then_some(host));
        } else if names_path
            || (is_short && (is_anchored(text) || (tool.has_files && is_file_name(text))))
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
                connects |= is_in(NETWORK_PROGRAMS, program)
                    && (position == 0 || (is_wrapped && word == program));
                is_wrapped |= is_in(WRAPPERS, program);
                let word = word.trim_start_matches('@');
                let is_installed =
                    position == 0 && ["/bin/", "/usr/"].iter().any(|it| word.starts_with(it));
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

    fn add_path(&mut self, path: &str) {
        self.note_secret(path, is_secret_path);
        self.paths.push(path.into());
    }

    fn note_secret(&mut self, path: &str, is_secret: fn(&str) -> bool) {
        if self.secret_path.is_none() && is_secret(path) {
            self.secret_path = Some(path.into());
        }
    }
}

/// The tool, and the first of its hosts and its paths.
impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printable::quoted(&self.tool).fmt(f)?;
        self.paths().take(1).try_for_each(|path| write!(f, " on {}", Printable::quoted(path)))?;
        self.hosts.iter().take(1).try_for_each(|host| write!(f, " at {host}"))
    }
}

fn collect<'a>(
    value: &'a Json,
    name: &str,
    is_content: bool,
    leaves: &mut Vec<Leaf<'a>>,
    text: &mut [String; 2],
) {
    match value {
        Json::Null => return,
        Json::List(items) => {
            return items.iter().for_each(|it| collect(it, name, is_content, leaves, text));
        }
        Json::Object(members) => {
            for (key, value) in members {
                text[1].extend([key, "\n"]);
                if key.contains('/') {
                    leaves.push(Leaf { text: key, name: name.into(), is_content });
                }
                // Below a path that is used as a name stands the file's content.
                let name = if key.contains('/') { "content".into() } else { last_word(key) };
                collect(value, &name, is_content || is_in(CONTENT_NAMES, &name), leaves, text);
            }
            return;
        }
        Json::Text(leaf) => {
            leaves.push(Leaf { text: leaf, name: name.into(), is_content });
            text[0].push_str(leaf);
        }
        Json::Flag(flag) => text[0].push_str(if *flag { "True" } else { "False" }),
        number => text[0].push_str(&number.to_string()),
    }
    text[0].push('\n');
}

pub(super) fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// The words of `snake_case`, `kebab-case` or `camelCase`, in lower case.
pub(super) fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut last) = (String::new(), ' ');
    for c in name.chars() {
        spaced.extend((c.is_uppercase() && last.is_lowercase()).then_some(' '));
        spaced.push(if c.is_alphabetic() { c.to_ascii_lowercase() } else { ' ' });
        last = c;
    }
    spaced.split_whitespace().map(String::from).collect()
}

/// `file_name` counts as `file`. No listed word is long, and a long one would be copied for each leaf.
fn last_word(name: &str) -> String {
    match &words(name)[..] {
        [.., before, last] if last == "name" || last == "names" => before,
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
        text.rsplit_once('.').is_some_and(|(_, it)| it.starts_with(char::is_alphabetic));
    let is_pattern = text.contains('*') && !text.contains('/');
    !text.contains(' ') && !is_pattern && (has_ending || text.contains(['/', '\\']))
}

/// The path of a `file:` URL. A host there makes it a share's, which is under no local path.
fn local_path(text: &str) -> Option<String> {
    let rest =
        text.split_at_checked(5).filter(|(scheme, _)| scheme.eq_ignore_ascii_case("file:"))?.1;
    let path = match rest.strip_prefix("//").map(|it| it.strip_prefix("localhost").unwrap_or(it)) {
        Some(share) if !share.starts_with('/') => format!("%{share}"),
        local => local.unwrap_or(rest).into(),
    };
    (!rest.starts_with(' ')).then(|| percent_decode_str(&path).decode_utf8_lossy().into())
}
