//! Minisign keys and signatures, and the check of a component's.

use std::io::Cursor;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use minisign::{PublicKey, SignatureBox};

use crate::{files, text};

/// The largest signature file.
pub const LIMIT: u64 = 16 << 10;

pub fn read_keys(files: impl IntoIterator<Item = PathBuf>) -> Result<Vec<PublicKey>> {
    files.into_iter().map(|file| parse_key(&files::read_text(&file)?, &file)).collect()
}

pub fn parse_key(text: &str, file: &Path) -> Result<PublicKey> {
    PublicKey::from_base64(key_line(text))
        .with_context(|| format!("{} is not a minisign public key", file.display()))
}

/// The last line of a key file. The comment above it is optional.
pub fn key_line(text: &str) -> &str {
    text.trim().lines().last().unwrap_or_default().trim()
}

/// Checks that one of `keys` signed `bytes`, and returns that key's id.
pub fn verify(bytes: &[u8], signature: &str, keys: &[PublicKey]) -> Result<String> {
    let signature = parse(signature)?;
    let signer = key_id(signature.keynum());
    let key = keys.iter().find(|key| key.keynum() == signature.keynum()).with_context(|| {
        format!(
            "the component is signed by the key {signer}, which is not among the trusted `keys`"
        )
    })?;
    ensure!(
        matches(bytes, &signature, key),
        "the signature by {signer} does not match: the component changed after it was signed"
    );
    Ok(signer)
}

/// Whether this key signed these bytes, and the signature's trusted comment.
pub fn matches(bytes: &[u8], signature: &SignatureBox, key: &PublicKey) -> bool {
    let (quiet, echo, allow_legacy) = (true, false, true);
    minisign::verify(key, signature, Cursor::new(bytes), quiet, echo, allow_legacy).is_ok()
}

/// The id of the key that a signature claims, unverified.
pub fn claimed_signer(signature: &str) -> Result<String> {
    Ok(key_id(parse(signature)?.keynum()))
}

pub fn parse(text: &str) -> Result<SignatureBox> {
    let text = text::decode(text.as_bytes()).text;
    let lines: Vec<&str> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    SignatureBox::from_string(&lines.join("\n"))
        .context("the signature is not the four lines of a .minisig file")
}

/// As minisign prints it.
pub fn key_id(keynum: &[u8]) -> String {
    hex::encode_upper(keynum.iter().rev().copied().collect::<Vec<u8>>())
}
