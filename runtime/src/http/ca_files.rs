//! Reads the certificates that an operator has named as trusted.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use x509_cert::der::asn1::AnyRef;
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::oid::db::rfc5280::{ANY_EXTENDED_KEY_USAGE, ID_KP_SERVER_AUTH};
use x509_cert::der::{self, Decode, Tag, TagNumber, Tagged};

use crate::{files, text};

const DAMAGED: &str = "a certificate in it is damaged";

/// `path` may be a directory. Then what is unusable is passed over, since other files lie there too.
pub fn certificates_in(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let mut found = Vec::new();
    if path.is_dir() {
        for file in files::list(path)?.iter().filter(|file| file.is_file()) {
            found.extend(sections_of(file).into_iter().flatten().flatten());
        }
        // Such a directory has several links to each certificate.
        found.sort_by(|one, other| one[..].cmp(other));
        found.dedup();
    } else {
        found = sections_of(path)?.into_iter().collect::<Result<_>>()?;
    }
    ensure!(!found.is_empty(), "it holds no PEM certificate that is trusted for servers");
    Ok(found)
}

/// Each certificate of a file that is trusted for servers, or why it cannot be read.
fn sections_of(file: &Path) -> Result<Vec<Result<CertificateDer<'static>>>> {
    // Comments are in any encoding, and only the sections count.
    let bytes = files::read(file, files::DOCUMENT_LIMIT)?;
    let text = text::decode(&bytes).text.replace(" TRUSTED CERTIFICATE-", " CERTIFICATE-");
    let sections = CertificateDer::pem_slice_iter(text.as_bytes());
    Ok(sections.filter_map(|section| trusted_part(section).transpose()).collect())
}

/// In OpenSSL's `TRUSTED CERTIFICATE`, a note of its uses follows the certificate.
fn trusted_part(
    section: Result<CertificateDer<'_>, rustls::pki_types::pem::Error>,
) -> Result<Option<CertificateDer<'static>>> {
    let section = section.ok().context(DAMAGED)?;
    let (_, uses) = AnyRef::from_der_partial(&section).ok().context(DAMAGED)?;
    let certificate = CertificateDer::from(section[..section.len() - uses.len()].to_vec());
    RootCertStore::empty().add(certificate.clone()).ok().context(DAMAGED)?;
    let is_trusted = uses.is_empty() || allows_servers(uses).ok().context(DAMAGED)?;
    Ok(is_trusted.then_some(certificate))
}

/// The note may list the uses that are trusted, and under the tag 0 those that are rejected.
fn allows_servers(uses: &[u8]) -> der::Result<bool> {
    let has_servers = |list: &AnyRef<'_>| {
        identifiers(list.value())
            .any(|one| [ID_KP_SERVER_AUTH, ANY_EXTENDED_KEY_USAGE].contains(&one))
    };
    Ok(Vec::<AnyRef<'_>>::from_der(uses)?.iter().all(|field| match field.tag() {
        Tag::Sequence => has_servers(field),
        Tag::ContextSpecific { number: TagNumber(0), .. } => !has_servers(field),
        _ => true,
    }))
}

/// The object identifiers among a run of DER values.
pub fn identifiers(mut values: &[u8]) -> impl Iterator<Item = ObjectIdentifier> {
    let next = move || {
        let (value, rest) = AnyRef::from_der_partial(values).ok()?;
        values = rest;
        Some(value)
    };
    std::iter::from_fn(next).filter_map(|value| value.decode_as().ok())
}
