//! The EC2-style metadata on a config drive, for clouds that have no metadata service.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::model::{Raw, document};

/// `None` if there is no such drive.
pub fn read() -> Result<Option<Raw>> {
    let listing = Command::new("blkid").args(["-o", "export"]).output();
    let listing = listing.map(|listed| listed.stdout).unwrap_or_default();
    let Some(device) = find(&String::from_utf8_lossy(&listing)) else {
        return Ok(None);
    };
    let mounts = fs::read_to_string("/proc/mounts")?;
    let mounted =
        mounts.lines().find_map(|line| line.strip_prefix(&format!("{device} "))?.split(' ').next());
    if let Some(dir) = mounted {
        return read_from(Path::new(&dir.replace("\\040", " ")));
    }
    // Kept from the cleanup of a `TempDir`, which would empty a drive that failed to unmount.
    let dir = tempfile::tempdir()?.keep();
    let read =
        run(Command::new("mount").arg(&device).arg(&dir).args(["-o", "ro"])).and_then(|()| {
            let read = read_from(&dir);
            run(Command::new("umount").arg(&dir)).and(read)
        });
    let _ = fs::remove_dir(dir);
    read
}

fn find(listing: &str) -> Option<String> {
    listing.split("\n\n").find_map(|block| {
        let field = |key: &str| block.lines().find_map(|line| line.strip_prefix(key));
        let labelled = field("LABEL=")?.eq_ignore_ascii_case("config-2");
        let readable = matches!(field("TYPE=")?, "vfat" | "iso9660");
        field("DEVNAME=").filter(|_| labelled && readable).map(String::from)
    })
}

fn read_from(dir: &Path) -> Result<Option<Raw>> {
    let document = document::read_raw(&dir.join("ec2/latest/meta-data.json"))?;
    ensure!(document.is_object(), "its meta-data.json is not a JSON object");
    Ok(Some(document))
}

fn run(command: &mut Command) -> Result<()> {
    let ran = command.output()?;
    ensure!(
        ran.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&ran.stderr).trim()
    );
    Ok(())
}
