use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Grant, list_line, table_line};

/// Something that a hook tried and was not granted.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Refusal {
    Read(String),
    Write(String),
    /// Making a directory, which takes a grant of that directory itself.
    WriteDir(String),
    /// A path that leaves its grant by `..` or a link.
    Escape(String),
    Symlink(String),
    Exec(String),
    Http(String),
}

impl Refusal {
    /// The path, program or origin, in the hook's own words.
    pub fn subject_mut(&mut self) -> &mut String {
        let (Self::Read(subject)
        | Self::Write(subject)
        | Self::WriteDir(subject)
        | Self::Escape(subject)
        | Self::Symlink(subject)
        | Self::Exec(subject)
        | Self::Http(subject)) = self;
        subject
    }

    /// The lines of policy that would allow it, if any can.
    pub fn remedy(&self, grant: &Grant) -> Option<String> {
        let paths = |key: &str, granted: &[PathBuf], extra: &Path| {
            let granted: Vec<_> = granted.iter().map(|path| path.display()).collect();
            list_line(key, &granted, &extra.to_string_lossy())
        };
        let line = match self {
            Self::Read(path) => paths("read", &grant.read, Path::new(path)),
            Self::Write(path) => paths("write", &grant.write, Path::new(path).parent()?),
            Self::WriteDir(path) => paths("write", &grant.write, Path::new(path)),
            Self::Http(origin) => list_line("http", &grant.http, origin),
            Self::Exec(_) if grant.group.is_wasm() => "exec = \"confined\"".into(),
            Self::Exec(_) => {
                "exec = \"host\"  # as root; \"confined\" has no root or network".into()
            }
            Self::Escape(_) | Self::Symlink(_) => return None,
        };
        Some(format!("{}\n{line}", table_line(&grant.group)))
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("policy does not let the hook ")?;
        match self {
            Self::Read(path) => write!(f, "read {path:?}"),
            Self::Write(path) | Self::WriteDir(path) => write!(f, "write {path:?}"),
            Self::Escape(path) => write!(f, "leave a granted directory by way of {path:?}"),
            Self::Symlink(path) => write!(f, "make symbolic links, such as {path:?}"),
            Self::Exec(program) => write!(f, "run programs, such as {program:?}"),
            Self::Http(origin) => write!(f, "reach {origin:?}"),
        }
    }
}
