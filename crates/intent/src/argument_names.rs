//! What the name of an argument says about its value. The rules and the gate share these lists.

use crate::Words;

/// The value is a path.
pub const PATH: Words = Words(
    "path paths file files filename filenames filepath filepaths pathname dir dirs directory \
     directories folder folders cwd workdir",
);
/// The value is a path, if the tool works on files.
pub(crate) const FILE_TOOL_PATH: Words =
    Words("source src destination dest dst target from to root location");
const DIRECTION: Words = Words("from to");
/// Mail and calendar tools have these too, and are often given an empty one.
pub const OFTEN_EMPTY: Words = Words("from to location locations");
/// The value is the folder that other paths start from.
pub(crate) const WORKING_FOLDER: Words = Words("cwd workdir");
/// The value is a URL or a host.
pub(crate) const HOST: Words = Words("url urls uri uris href endpoint host hostname");
/// The value is a host, if the tool uses the network.
pub(crate) const NETWORK_TOOL_HOST: Words = Words("destination domain server address proxy");
/// The value is a command for a shell.
pub(crate) const COMMAND: Words = Words("cmd command commands script argv");
/// The value is text to write, send or search for.
pub(crate) const CONTENT: Words = Words(
    "content contents text body data payload json headers message prompt query pattern regex diff \
     patch edits code string str description title comment summary search replace replacement glob \
     mime mimetype type encoding",
);
/// The value is such text, if the tool edits files.
pub(crate) const EDITOR_CONTENT: Words = Words("old new");
/// These say only what form a value has, as in `file_name` and `command_line`.
pub(crate) const FORM: Words = Words("name names str string line list arg args");

/// Whether `word` can name a path in some tool. It errs towards yes, for a guard that must miss none.
pub fn may_name_path(word: &str) -> bool {
    // `to` would also take `token` and `topic`, so the words of a direction count only when whole.
    let is_named =
        |name: &str| word == name || (word.starts_with(name) && !DIRECTION.contains(name));
    PATH.iter().chain(FILE_TOOL_PATH.iter()).chain(["uri"]).any(is_named)
}

/// Whether `word` can name a command or a program's source in some tool.
pub fn may_name_command(word: &str) -> bool {
    COMMAND.contains(word) || ["code", "args"].contains(&word)
}
