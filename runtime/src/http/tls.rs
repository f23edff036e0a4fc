//! Which servers are trusted: those under the system's CAs or a named one, and those that show the very
//! certificate that is trusted, as a private cloud with a self-signed one does.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore,
    SignatureScheme,
};
use x509_cert::der::asn1::BitStringRef;
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::oid::db::{DB, rfc4519::COMMON_NAME, rfc5280::ID_KP_SERVER_AUTH};
use x509_cert::der::{self, Decode};
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage, SubjectAltName};
use x509_cert::{Certificate, TbsCertificate};

use super::ca_files::{certificates_in, identifiers};
use super::{Error, Kind, Result};
use crate::text::{clipped, inert};

/// An extension that older tools still write. The second of its bits allows use by a server.
const NETSCAPE_TYPE: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.16.840.1.113730.1.1");

/// The keys that the provider can check a signature of.
const KEYS: &str = "a key of RSA (2048 to 8192 bits), P-256, P-384 or Ed25519";

#[derive(Debug)]
struct Verifier {
    usual: Arc<WebPkiServerVerifier>,
    trusted: Vec<CertificateDer<'static>>,
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is far smaller")]
pub fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Reads the system's CAs and `ca_files`, each of which may be a directory.
pub fn config(ca_files: &[PathBuf]) -> Result<ClientConfig> {
    let mut trusted = rustls_native_certs::load_native_certs().certs;
    for path in ca_files {
        trusted.extend(certificates_in(path).map_err(|cause| {
            Error::new(Kind::Tls, format!("the CA file {} is unusable: {cause:#}", path.display()))
        })?);
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().cloned());
    let provider = Arc::new(provider());
    let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone());
    let usual = usual.build().map_err(|_| {
        Error::new(Kind::Tls, "no CA is trusted; install ca-certificates, or set `ca_file`")
    })?;
    let verifier = Arc::new(Verifier { usual, trusted });
    Ok(ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|cause| Error::new(Kind::Tls, cause.to_string()))?
        .dangerous()
        .with_custom_certificate_verifier(verifier)
        .with_no_client_auth())
}

/// Why a handshake failed, and what to do about it where that is known.
pub fn cause_and_fix(refusal: &rustls::Error) -> String {
    use CertificateError::*;

    let unsupported = |what: &str, algorithm: Option<ObjectIdentifier>| {
        let name = |id: ObjectIdentifier| DB.by_oid(&id).map_or(id.to_string(), String::from);
        format!(
            "a certificate in its chain is signed with {what} {}, which is not supported; have it \
             issued again with SHA-256 or SHA-384 by {KEYS}, or put the server's own certificate in `ca_file`",
            algorithm.map_or("unknown".into(), name)
        )
    };
    match refusal {
        rustls::Error::General(ours) => format!("{ours}; a private CA goes in `ca_file`"),
        rustls::Error::InvalidCertificate(fault) => match fault {
            UnsupportedSignatureAlgorithmContext { signature_algorithm_id: id, .. } => {
                unsupported("the algorithm", identifiers(id).next())
            }
            // The curve follows the kind of key.
            UnsupportedSignatureAlgorithmForPublicKeyContext {
                public_key_algorithm_id: id,
                ..
            } => unsupported("a key of the kind", identifiers(id).last()),
            Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. } => {
                format!("{refusal}; check this server's clock, or have the certificate renewed")
            }
            UnknownIssuer => format!("{refusal}; a private CA goes in `ca_file`"),
            BadSignature => format!(
                "{refusal}; either `ca_file` has another CA of the issuer's name, or a key is of \
                 RSA with under 2048 bits, which is not supported"
            ),
            _ => refusal.to_string(),
        },
        // A server that has no key for us shows no certificate, so the algorithm is not known.
        rustls::Error::AlertReceived(AlertDescription::HandshakeFailure) => format!(
            "it shares no algorithm with us, or wants a client certificate. P-521 and Ed448 keys \
             are not supported; give it {KEYS}, and ECDHE with AES-GCM or ChaCha20"
        ),
        _ => refusal.to_string(),
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Err(refusal) = self.usual.verify_server_cert(shown, intermediates, name, ocsp, now)
        else {
            return Ok(ServerCertVerified::assertion());
        };
        let Ok(parsed) = Certificate::from_der(shown) else { return Err(refusal) };
        if self.trusted.contains(shown) {
            return check_trusted(shown, parsed.tbs_certificate(), name, now);
        }
        let top = intermediates.last().and_then(|last| Certificate::from_der(last).ok());
        let cause = explain(&refusal, &parsed, top.as_ref().unwrap_or(&parsed));
        Err(cause.map_or(refusal, rustls::Error::General))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls12_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls13_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

/// Words for the refusals that a private cloud meets. `top` is the last that the server showed.
fn explain(refusal: &rustls::Error, shown: &Certificate, top: &Certificate) -> Option<String> {
    let fields = shown.tbs_certificate();
    let is_a_cas =
        matches!(fields.get_extension(), Ok(Some((_, BasicConstraints { ca: true, .. }))));
    let lacks_issuer = *refusal == CertificateError::UnknownIssuer.into();
    let issuer = inert(&clipped(&top.tbs_certificate().issuer().to_string(), 200)).into_owned();
    if (is_a_cas || lacks_issuer) && fields.issuer() == fields.subject() {
        Some(format!("its self-signed certificate, {issuer}, is not trusted"))
    } else if is_a_cas {
        Some(
            "its certificate is marked as a CA's, so it counts only if it is itself trusted".into(),
        )
    } else {
        lacks_issuer.then(|| format!("its certificate's issuer, {issuer}, is not trusted"))
    }
}

/// A certificate that is itself trusted needs no issuer, and may be marked as a CA's, as `openssl req
/// -x509` marks it. Its dates, its purpose and its name still count.
fn check_trusted(
    shown: &CertificateDer<'_>,
    fields: &TbsCertificate,
    name: &ServerName<'_>,
    now: UnixTime,
) -> Result<ServerCertVerified, rustls::Error> {
    let parsed = ParsedCertificate::try_from(shown)?;
    if now.as_secs() < fields.validity().not_before.to_unix_duration().as_secs() {
        return Err(CertificateError::NotValidYet.into());
    } else if now.as_secs() > fields.validity().not_after.to_unix_duration().as_secs() {
        return Err(CertificateError::Expired.into());
    } else if !is_for_a_server(fields).unwrap_or(false) {
        return Err(CertificateError::InvalidPurpose.into());
    }
    // curl goes by the last common name if there are no alternative names.
    let has_only_common_name = matches!(fields.get_extension::<SubjectAltName>(), Ok(None));
    let common_name = fields.subject().iter().filter(|part| part.oid == COMMON_NAME).last();
    let is_named = common_name
        .is_some_and(|part| part.value.value().eq_ignore_ascii_case(name.to_str().as_bytes()));
    if !(has_only_common_name && is_named) {
        rustls::client::verify_server_name(&parsed, name)?;
    }
    Ok(ServerCertVerified::assertion())
}

/// Each of three extensions may limit what a certificate is for.
fn is_for_a_server(fields: &TbsCertificate) -> der::Result<bool> {
    let mut extensions = fields.extensions().into_iter().flatten();
    let netscape = extensions.find(|one| one.extn_id == NETSCAPE_TYPE);
    let netscape =
        netscape.map(|one| BitStringRef::from_der(one.extn_value.as_bytes())).transpose()?;
    let (purposes, key) =
        (fields.get_extension::<ExtendedKeyUsage>()?, fields.get_extension::<KeyUsage>()?);
    Ok(netscape.is_none_or(|kinds| kinds.bits().nth(1) == Some(true))
        && purposes.is_none_or(|(_, purposes)| purposes.0.contains(&ID_KP_SERVER_AUTH))
        && key.is_none_or(|(_, key)| {
            key.digital_signature() || key.key_encipherment() || key.key_agreement()
        }))
}
