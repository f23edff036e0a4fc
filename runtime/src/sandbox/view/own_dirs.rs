//! The directories of a view that hold nothing of the machine's: /dev, the config dir, and the one
//! through which a copy reaches the pass.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, chown, symlink};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, makedev};

use super::plan::Plan;
use super::seed::Seed;
use super::stack::{DISK, Mount};
use crate::capability::services::{REAL_SYSTEMCTL, SOCKET};
use crate::policy::User;

/// Its name in the run's directory.
pub const CONFIG: &str = "config";
/// Its name in the control dir.
pub const THIS_BINARY: &str = "heatshield";

/// None of these leads to anything of the machine's.
const DEVICES: [(&str, u32, u32); 6] = [
    ("null", 1, 3),
    ("zero", 1, 5),
    ("full", 1, 7),
    ("random", 1, 8),
    ("urandom", 1, 9),
    ("tty", 5, 0),
];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("ptmx", "pts/ptmx"),
];

pub fn config(plan: &Plan) -> io::Result<PathBuf> {
    let (dir, root) = (Path::new(DISK).join(CONFIG), plan.ids().base);
    DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
    let owner = plan.user.unwrap_or(User { uid: root, gid: root });
    chown(&dir, Some(owner.uid), Some(owner.gid))?;
    Ok(dir)
}

/// It is on disk, where it counts towards the run's limit.
pub fn temporary(plan: &Plan, name: &Path) -> io::Result<PathBuf> {
    let (dir, root) = (Path::new(DISK).join(name), plan.ids().base);
    fs::create_dir(&dir)?;
    chown(&dir, Some(root), Some(root))?;
    fs::set_permissions(&dir, Permissions::from_mode(0o1777))?;
    Ok(dir)
}

pub fn fill_with_devices(seed: &Seed) -> io::Result<()> {
    for (name, major, minor) in DEVICES {
        let device = seed.dir.join(name);
        rustix::fs::mknodat(
            CWD,
            &device,
            FileType::CharacterDevice,
            Mode::empty(),
            makedev(major, minor),
        )?;
        fs::set_permissions(&device, Permissions::from_mode(0o666))?;
        chown(&device, Some(seed.ids.base), Some(seed.ids.base))?;
    }
    DEVICE_LINKS.iter().try_for_each(|(name, target)| symlink(target, seed.dir.join(name)))?;
    fs::create_dir(seed.dir.join("pts"))
}

/// Gives the socket on which the pass hears `systemctl` and `service`, and adds the mounts of this
/// binary, which stands in for them, and of the real `systemctl`, which serves calls with `--root`.
pub fn fill_control_dir(
    seed: &Seed,
    mounts: &mut Vec<(PathBuf, Mount)>,
) -> io::Result<UnixListener> {
    // After an upgrade, the kernel marks the name of the file that this process was started from.
    let ours = std::env::current_exe()?;
    let ours = ours
        .to_str()
        .and_then(|path| path.strip_suffix(" (deleted)"))
        .map_or(ours.clone(), PathBuf::from);
    let systemctl = ["/usr/bin/systemctl", "/bin/systemctl"]
        .into_iter()
        .find_map(|path| fs::canonicalize(path).ok());
    let places = [seed.covers.join(THIS_BINARY), REAL_SYSTEMCTL.into()];
    for (place, program) in places.into_iter().zip([ours.canonicalize().ok(), systemctl]) {
        if let Some(program) = program {
            seed.file(&place, "")?;
            mounts.push((place, Mount::Program(program)));
        }
    }
    let socket = seed.at(Path::new(SOCKET));
    let listener = UnixListener::bind(&socket)?;
    listener.set_nonblocking(true)?;
    fs::set_permissions(socket, Permissions::from_mode(0o666))?;
    Ok(listener)
}
