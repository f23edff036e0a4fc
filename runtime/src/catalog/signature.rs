//! Minisign keys and signatures, and the check of a component's.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use minisign::PublicKey;

use crate::{files, text};

/// The largest signature file.
pub const LIMIT: u64 = 16 << 10;

const TRUSTED: &str = "trusted comment:";

/// A parsed `.minisig` file.
pub struct Signature {
    keynum: Vec<u8>,
    /// Spaces around the trusted comment may have been signed, or may have crept in since.
    as_written: minisign_verify::Signature,
    trimmed: minisign_verify::Signature,
}

impl Signature {
    pub fn keynum(&self) -> &[u8] {
        &self.keynum
    }

    pub fn trusted_comment(&self) -> &str {
        self.trimmed.trusted_comment()
    }
}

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
pub fn matches(bytes: &[u8], signature: &Signature, key: &PublicKey) -> bool {
    let allow_legacy = true;
    minisign_verify::PublicKey::from_base64(&key.to_base64()).is_ok_and(|key| {
        [&signature.as_written, &signature.trimmed]
            .into_iter()
            .any(|signature| key.verify(bytes, signature, allow_legacy).is_ok())
    })
}

/// The id of the key that a signature claims, unverified.
pub fn claimed_signer(signature: &str) -> Result<String> {
    Ok(key_id(parse(signature)?.keynum()))
}

pub fn parse(text: &str) -> Result<Signature> {
    let text = text::decode(text.as_bytes()).text;
    let lines = Vec::from_iter(text.lines().map(str::trim_start).filter(|line| !line.is_empty()));
    let read = || {
        let [untrusted, of_file, trusted, of_comment, ..] = lines[..] else { return None };
        let (of_file, of_comment) = (of_file.trim(), of_comment.trim());
        let with_comment = |comment: &str| {
            let text = format!("{untrusted}\n{of_file}\n{TRUSTED} {comment}\n{of_comment}");
            minisign_verify::Signature::decode(&text).ok()
        };
        let comment = trusted.strip_prefix(TRUSTED)?;
        Some(Signature {
            // It follows the two letters of the algorithm.
            keynum: BASE64_STANDARD.decode(of_file).ok()?.get(2..10)?.into(),
            as_written: with_comment(comment.strip_prefix(' ').unwrap_or(comment))?,
            trimmed: with_comment(comment.trim())?,
        })
    };
    read().context("the signature is not the four lines of a .minisig file")
}

/// As minisign prints it.
pub fn key_id(keynum: &[u8]) -> String {
    hex::encode_upper(keynum.iter().rev().copied().collect::<Vec<u8>>())
}
