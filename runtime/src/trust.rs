//! Whether a file may be obeyed. Whoever can write policy, local metadata or compiled code is root.

use std::fmt::{self, Display};
use std::fs::File;
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::process::{getegid, geteuid};

use crate::text::shell_quoted;

/// Who may be able to write a trusted file, beside root and the agent's user.
#[derive(Clone, Copy)]
pub enum Writers<'a> {
    /// Nobody else. This is for files that the agent makes itself.
    Agent,
    /// These users, and a group that is root's, the agent's or the owner's alone. People write
    /// such files, and many systems give each person a group of their own and a umask of 002.
    Operator(&'a [u32]),
}

/// A file that someone else can write.
#[derive(Debug)]
pub struct Untrusted {
    pub path: PathBuf,
    pub writer: Writer,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Writer {
    Owner(u32),
    /// The file's group, or a user or group in its access list.
    Group,
    Anyone,
}

/// Opens a file or directory that only `writers` can change. The check is made on the open file, so
/// whatever is read from it is what was checked. A refusal is an [`Untrusted`].
pub fn open(path: &Path, writers: Writers<'_>) -> Result<File> {
    let failed = || format!("failed to read {}", path.display());
    // Without O_NONBLOCK, opening a FIFO would wait for a writer.
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
    let file = file.with_context(failed)?;
    if let Some(writer) = other_writer(&file, writers).with_context(failed)? {
        return Err(Untrusted { path: path.into(), writer }.into());
    }
    rustix::io::ioctl_fionbio(&file, false).with_context(failed)?;
    Ok(file)
}

fn other_writer(file: &File, writers: Writers<'_>) -> io::Result<Option<Writer>> {
    let found = file.metadata()?;
    let (owners, groups) = match writers {
        Writers::Agent => (&[][..], Vec::new()),
        Writers::Operator(owners) => (owners, vec![0, getegid().as_raw(), found.uid()]),
    };
    // With an access list, the group's bits are the most that anyone on the list may do.
    let has_list = || rustix::fs::fgetxattr(file, "system.posix_acl_access", &mut [0; 0]).is_ok();
    Ok(if ![0, geteuid().as_raw()].iter().chain(owners).any(|uid| *uid == found.uid()) {
        Some(Writer::Owner(found.uid()))
    } else if found.mode() & 0o002 != 0 {
        Some(Writer::Anyone)
    } else if found.mode() & 0o020 != 0 && (!groups.contains(&found.gid()) || has_list()) {
        Some(Writer::Group)
    } else {
        None
    })
}

impl Untrusted {
    /// A shell command that takes the right away.
    pub fn fix(&self) -> String {
        let path = shell_quoted(&self.path.to_string_lossy());
        match self.writer {
            Writer::Owner(_) => format!("chown {} {path}", geteuid().as_raw()),
            Writer::Group => format!("chmod g-w {path}"),
            Writer::Anyone => format!("chmod go-w {path}"),
        }
    }
}

impl Display for Untrusted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.display();
        match self.writer {
            Writer::Owner(_) => write!(f, "{path} belongs to another user"),
            Writer::Group => write!(f, "other users of its group can write {path}"),
            Writer::Anyone => write!(f, "anyone can write {path}"),
        }?;
        write!(f, ", so it cannot be trusted; check what it holds, and run: {}", self.fix())
    }
}

impl std::error::Error for Untrusted {}
