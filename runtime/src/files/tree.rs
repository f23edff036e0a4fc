//! Removing a tree, whatever a run has left in it.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use cap_std::fs::Dir;

/// Each level that a removal descends takes descriptors and stack.
const DESCENT_LIMIT: u32 = 32;

/// Removes a file or a tree if it is there, and follows no link. A run can nest directories deeper
/// than `fs::remove_dir_all` can follow. So what lies too deep is moved to the top, and removed from
/// there in a later round.
///
/// It reaches any depth, but crosses mounts. Where one may be inside, `changes::Dir::remove_all`
/// refuses it, at the price of a limit on depth.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        Ok(found) if !found.is_dir() => return fs::remove_file(path),
        found => _ = found?,
    }
    let top = Dir::open_ambient_dir(path, cap_std::ambient_authority())?;
    while empty(&top, &top, 0)? > 0 {}
    fs::remove_dir(path)
}

/// Returns how many directories it moved to `top`.
fn empty(dir: &Dir, top: &Dir, depth: u32) -> io::Result<usize> {
    let mut moved = 0;
    for entry in dir.entries()? {
        let entry = entry?;
        if !entry.file_type()?.is_dir() {
            entry.remove_file()?;
        } else if depth == DESCENT_LIMIT {
            dir.rename(entry.file_name(), top, uuid::Uuid::new_v4().to_string())?;
            moved += 1;
        } else {
            moved += empty(&entry.open_dir()?, top, depth + 1)?;
            entry.remove_dir()?;
        }
    }
    Ok(moved)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_of_any_depth_is_removed_and_no_link_is_followed() {
        let root = tempfile::tempdir().unwrap();
        let tree = root.path().join("tree");
        fs::create_dir(&tree).unwrap();
        fs::write(root.path().join("kept"), "").unwrap();
        std::os::unix::fs::symlink(root.path(), tree.join("link")).unwrap();
        let mut dir = Dir::open_ambient_dir(&tree, cap_std::ambient_authority()).unwrap();
        for _ in 0..5000 {
            dir.create_dir("d").unwrap();
            dir = dir.open_dir("d").unwrap();
        }
        remove_tree(&tree).unwrap();
        assert!(!tree.exists());
        assert!(root.path().join("kept").exists());
    }
}
