//! What is at a path, as far as it counts as a change. Times do not count.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt::{self, Display};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use rustix::fs::{self, FileType, Gid, Uid, XattrFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::IdMap;
use super::dir::{Dir, Stat};
use super::overlay;

const CAPABILITY: &[u8] = b"security.capability";
const ACLS: [&[u8]; 2] = [b"system.posix_acl_access", b"system.posix_acl_default"];
const LABELS: [&[u8]; 2] = [b"security.selinux", b"security.SMACK64"];

/// A name or a value that need not be UTF-8. It is stored percent-encoded.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(from = "String", into = "String")]
pub struct Bytes(pub Vec<u8>);

pub type Xattrs = BTreeMap<Bytes, Bytes>;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Node {
    pub kind: Kind,
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub xattrs: Xattrs,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Directory,
    File { size: u64 },
    Link { target: Bytes },
    Fifo,
    Socket,
    Device,
}

/// A node as it was just read, with what is known of it only for now.
#[derive(Clone, Debug)]
pub struct Entry {
    pub node: Node,
    pub stat: Stat,
    /// What a security module says of it.
    pub labels: Xattrs,
    /// In an upper layer: a directory that hides the machine's.
    pub is_opaque: bool,
    /// In an upper layer: it began as a copy of something of the machine's, perhaps by another name.
    pub is_copied_up: bool,
}

impl Entry {
    pub fn read(dir: &Dir, name: &OsStr) -> io::Result<Option<Self>> {
        let Some(stat) = dir.stat(name)? else {
            return Ok(None);
        };
        let (kind, xattrs) = match stat.kind {
            FileType::Directory => (Kind::Directory, read_xattrs(dir.dir(name)?)?),
            FileType::RegularFile => {
                (Kind::File { size: stat.size }, read_xattrs(dir.file(name)?)?)
            }
            FileType::Symlink => {
                let target = Bytes(fs::readlinkat(dir, name, Vec::new())?.into_bytes());
                (Kind::Link { target }, Xattrs::new())
            }
            FileType::Fifo => (Kind::Fifo, Xattrs::new()),
            FileType::Socket => (Kind::Socket, Xattrs::new()),
            _ => (Kind::Device, Xattrs::new()),
        };
        let node =
            Node { kind, mode: stat.mode, uid: stat.uid, gid: stat.gid, xattrs: Xattrs::new() };
        let mut entry =
            Self { node, stat, labels: Xattrs::new(), is_opaque: false, is_copied_up: false };
        for (name, value) in xattrs {
            match name.0.as_slice() {
                overlay::OPAQUE => entry.is_opaque = value.0 == overlay::YES,
                overlay::ORIGIN => entry.is_copied_up = true,
                label if LABELS.contains(&label) => _ = entry.labels.insert(name, value),
                _ if counts(&name) => _ = entry.node.xattrs.insert(name, value),
                _ => {}
            }
        }
        Ok(Some(entry))
    }

    /// Reads from a layer of a copy, and gives every id as the machine knows it.
    pub fn read_shifted(dir: &Dir, name: &OsStr, ids: IdMap) -> io::Result<Option<Self>> {
        let mut entry = Self::read(dir, name)?;
        if let Some(Self { node, .. }) = &mut entry {
            (node.uid, node.gid) = (ids.on_machine(node.uid), ids.on_machine(node.gid));
            for (Bytes(name), Bytes(value)) in &mut node.xattrs {
                if name == CAPABILITY {
                    unshift_capability(value, ids);
                } else if ACLS.contains(&name.as_slice()) {
                    unshift_acl(value, ids);
                }
            }
        }
        Ok(entry)
    }
}

/// The overlay's notes and the security modules' are not the run's to give.
fn counts(Bytes(name): &Bytes) -> bool {
    name == CAPABILITY || !(name.starts_with(b"security.") || name.starts_with(b"trusted.overlay."))
}

fn read_xattrs(file: impl AsFd) -> io::Result<Xattrs> {
    let mut names = match fs::flistxattr_query(&file) {
        Ok(0) | Err(Errno::NOTSUP) => return Ok(Xattrs::new()),
        length => vec![0; length?],
    };
    let length = fs::flistxattr(&file, &mut names[..])?;
    let mut xattrs = Xattrs::new();
    for name in names[..length].split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
        let mut value = vec![0; fs::fgetxattr_query(&file, name)?];
        let length = fs::fgetxattr(&file, name, &mut value[..])?;
        value.truncate(length);
        xattrs.insert(Bytes(name.into()), Bytes(value));
    }
    Ok(xattrs)
}

/// Capabilities that were set in a user namespace are in revision 3, which ends with the id of
/// that namespace's root. Those of the machine's root are in revision 2, which has no such id.
fn unshift_capability(value: &mut Vec<u8>, ids: IdMap) {
    if value.len() == 24 && value[3] == 3 {
        unshift_id(&mut value[20..], ids);
        if value[20..] == [0; 4] {
            value[3] = 2;
            value.truncate(20);
        }
    }
}

/// After a version, an ACL has entries of a tag, permissions and an id.
fn unshift_acl(value: &mut [u8], ids: IdMap) {
    const NAMED_USER: u8 = 2;
    const NAMED_GROUP: u8 = 8;
    for entry in value.get_mut(4..).unwrap_or_default().chunks_exact_mut(8) {
        if matches!(entry[0], NAMED_USER | NAMED_GROUP) {
            unshift_id(&mut entry[4..], ids);
        }
    }
}

fn unshift_id(bytes: &mut [u8], ids: IdMap) {
    if let Some(id) = bytes.first_chunk_mut() {
        *id = ids.on_machine(u32::from_le_bytes(*id)).to_le_bytes();
    }
}

impl Node {
    pub fn is_dir(&self) -> bool {
        self.kind == Kind::Directory
    }

    pub fn is_file(&self) -> bool {
        matches!(self.kind, Kind::File { .. })
    }

    /// Whether running it gives rights. On a directory, setgid only passes on the group.
    pub fn is_privileged(&self) -> bool {
        self.is_file()
            && (self.mode & 0o6000 != 0 || self.xattrs.contains_key(&Bytes(CAPABILITY.into())))
    }

    /// Gives an open file or directory this owner and mode, and just these extended attributes.
    pub fn impose(&self, file: impl AsFd) -> io::Result<()> {
        // A change of owner clears setuid and capabilities, so it comes first.
        fs::fchown(&file, Some(Uid::from_raw(self.uid)), Some(Gid::from_raw(self.gid)))?;
        for name in read_xattrs(&file)?.into_keys() {
            if counts(&name) && !self.xattrs.contains_key(&name) {
                fs::fremovexattr(&file, name.0)?;
            }
        }
        set_xattrs(&file, &self.xattrs)?;
        Ok(fs::fchmod(&file, self.mode.into())?)
    }
}

pub fn set_xattrs(file: impl AsFd, xattrs: &Xattrs) -> io::Result<()> {
    for (name, value) in xattrs {
        fs::fsetxattr(&file, name.0.as_slice(), &value.0, XattrFlags::empty())?;
    }
    Ok(())
}

impl Bytes {
    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }
}

impl From<&Path> for Bytes {
    fn from(path: &Path) -> Self {
        Self(OsString::from(path).into_vec())
    }
}

impl From<String> for Bytes {
    fn from(text: String) -> Self {
        Self(percent_decode_str(&text).collect())
    }
}

impl From<Bytes> for String {
    fn from(bytes: Bytes) -> Self {
        const ENCODED: &AsciiSet = &CONTROLS.add(b'%');
        percent_encode(&bytes.0, ENCODED).to_string()
    }
}

/// Shows a name that the run chose: inert, and with bytes that are not UTF-8 spelt out. A backslash
/// is doubled, so that no two names look alike.
pub struct Shown<'a>(pub &'a Path);

impl Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.as_os_str().as_bytes().utf8_chunks() {
            let valid = chunk.valid().replace('\\', r"\\");
            write!(f, "{}{}", crate::text::inert(&valid), chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}
