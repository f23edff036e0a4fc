//! The content of regular files. Holes cost nothing, so a huge sparse file cannot stall the pass.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use ring::digest::{Context, SHA256};
use rustix::fs::{FallocateFlags, SeekFrom};
use rustix::io::Errno;

use super::dir::Stat;

const BLOCK: u64 = 64 << 10;
/// The largest file whose lines `diff` shows.
pub const TEXT_LIMIT: u64 = 1 << 20;

/// The same for files of equal size and content, wherever their holes are.
pub fn digest(file: &File) -> io::Result<String> {
    read_blocks(file, Stat::of(file)?.size, |_, _| Ok(()))
}

/// Fills an empty file, and returns the [`digest`].
pub fn copy(from: &File, stat: &Stat, to: &File) -> io::Result<String> {
    // Space that was reserved and never written reads as a hole, but a swap file needs it.
    if stat.size > BLOCK && stat.allocated >= stat.size {
        match rustix::fs::fallocate(to, FallocateFlags::empty(), 0, stat.size) {
            Err(Errno::NOTSUP) => {}
            reserved => reserved?,
        }
    }
    let digest = read_blocks(from, stat.size, |offset, block| to.write_all_at(block, offset))?;
    to.set_len(stat.size)?;
    Ok(digest)
}

fn read_blocks(
    file: &File,
    size: u64,
    mut each: impl FnMut(u64, &[u8]) -> io::Result<()>,
) -> io::Result<String> {
    let mut digest = Context::new(&SHA256);
    let zeros = vec![0; size.min(BLOCK) as usize];
    let (mut buffer, mut offset) = (zeros.clone(), 0);
    while offset < size {
        offset = match rustix::fs::seek(file, SeekFrom::Data(offset)) {
            Ok(data) if data < size => data - data % BLOCK,
            Ok(_) | Err(Errno::NXIO) => break,
            Err(error) => return Err(error.into()),
        };
        let block = &mut buffer[..(size - offset).min(BLOCK) as usize];
        file.read_exact_at(block, offset)?;
        each(offset, block)?;
        if *block != zeros[..block.len()] {
            digest.update(&offset.to_le_bytes());
            digest.update(block);
        }
        offset += BLOCK;
    }
    Ok(hex::encode(digest.finish()))
}

/// The content, if it is text of at most [`TEXT_LIMIT`] bytes.
pub fn text(file: &File, size: u64) -> io::Result<Option<String>> {
    if size > TEXT_LIMIT {
        return Ok(None);
    }
    let mut bytes = vec![0; size as usize];
    file.read_exact_at(&mut bytes, 0)?;
    Ok(String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')))
}
