//! The machine's mounts, as the kernel lists them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// File systems that hold no files, or that may hang when they are asked. A view leaves them out
/// unless a grant names them.
#[rustfmt::skip]
const LEFT_OUT: &[&str] = &[
    "9p", "afs", "autofs", "binfmt_misc", "bpf", "ceph", "cgroup", "cgroup2", "cifs", "debugfs",
    "devpts", "devtmpfs", "fuse", "hugetlbfs", "lustre", "mqueue", "nfs", "nfs4", "nfsd", "nsfs",
    "proc", "rpc_pipefs", "smb3", "sysfs", "tracefs",
];

/// What is uppermost at each mount point.
pub struct MountTable(BTreeMap<PathBuf, Mounted>);

struct Mounted {
    /// The directory that shows at the mount point. For a bind mount it is not the top one.
    top: Location,
    is_left_out: bool,
}

/// Where a file is, by whichever mount it is reached.
struct Location {
    device: Vec<u8>,
    path: PathBuf,
}

impl MountTable {
    pub fn read() -> io::Result<Self> {
        Ok(Self::parse(&fs::read("/proc/self/mountinfo")?))
    }

    fn parse(table: &[u8]) -> Self {
        Self(table.split(|byte| *byte == b'\n').filter_map(mount_of).collect())
    }

    pub fn has_mount_at(&self, path: &Path) -> bool {
        self.0.contains_key(path)
    }

    /// Each mount point, and whether a view leaves its file system out.
    pub fn points(&self) -> impl Iterator<Item = (&Path, bool)> {
        self.0.iter().map(|(point, mounted)| (point.as_path(), mounted.is_left_out))
    }

    /// Whether `path` is at or below `dir`, under this name or any other that a mount gives it.
    /// Neither may lead through a link.
    pub fn is_within(&self, path: &Path, dir: &Path) -> bool {
        let Some(location) = self.locate(path) else { return path.starts_with(dir) };
        let inner = self.0.keys().map(PathBuf::as_path).filter(|point| point.starts_with(dir));
        let mut tops = inner.chain([dir]).filter_map(|top| self.locate(top));
        tops.any(|top| top.device == location.device && location.path.starts_with(top.path))
    }

    /// `None` in a chroot, whose own file system the kernel does not list.
    fn locate(&self, path: &Path) -> Option<Location> {
        let (point, Mounted { top, .. }) =
            path.ancestors().find_map(|dir| self.0.get_key_value(dir))?;
        let path = top.path.join(path.strip_prefix(point).ok()?);
        Some(Location { device: top.device.clone(), path })
    }
}

/// The fields are those of proc_pid_mountinfo(5).
fn mount_of(line: &[u8]) -> Option<(PathBuf, Mounted)> {
    let mut fields = line.split(|byte| *byte == b' ').skip(2);
    let top = Location { device: fields.next()?.into(), path: unescaped(fields.next()?) };
    let point = unescaped(fields.next()?);
    let kind = str::from_utf8(fields.skip_while(|field| field != b"-").nth(1)?).ok()?;
    Some((point, Mounted { top, is_left_out: LEFT_OUT.contains(&kind.split('.').next()?) }))
}

/// The kernel writes white space and backslashes in a path as `\` and three octal digits.
fn unescaped(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|byte| *byte == b'\\');
    let mut path = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        path.push(digits.iter().fold(0, |byte: u8, digit| byte << 3 | digit & 7));
        path.extend(rest);
    }
    OsString::from_vec(path).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: &[u8] = br"1 0 8:1 / / rw shared:1 - ext4 /dev/vda rw
2 1 8:2 / /srv/a\040b\134c rw - ext4 /dev/vdb rw
3 1 0:9 / /mnt rw shared:2 master:1 - fuse.sshfs host: rw
4 1 8:1 /srv/app/data /data rw - ext4 /dev/vda rw
5 1 8:2 /inner /second rw - ext4 /dev/vdb rw
";

    #[test]
    fn a_mount_point_may_have_any_name() {
        let table = MountTable::parse(TABLE);
        assert!(table.has_mount_at(Path::new(r"/srv/a b\c")));
        let left_out = table.points().filter(|(_, is_left_out)| *is_left_out);
        assert_eq!(Vec::from_iter(left_out), [(Path::new("/mnt"), true)]);
    }

    #[test]
    fn a_file_is_within_a_directory_under_each_of_its_names() {
        let table = MountTable::parse(TABLE);
        for (path, dir, is_within) in [
            ("/srv/app/link", "/srv/app", true),
            ("/data/link", "/srv/app", true),
            ("/srv/app/data/link", "/data", true),
            ("/second/link", "/srv", true),
            ("/second/link", "/srv/app", false),
            ("/srv/app/link", "/data", false),
            ("/mnt/srv/link", "/srv", false),
        ] {
            assert_eq!(table.is_within(path.as_ref(), dir.as_ref()), is_within, "{path} in {dir}");
        }
    }
}
