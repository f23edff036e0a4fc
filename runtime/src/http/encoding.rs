//! Undoes what a service, or a proxy before it, did to a document to send it.

use std::io::{self, Read};

use encoding_rs::{Encoding, UTF_8};
use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};

use super::{Kind, Reply, Result};
use crate::text;

/// Each coding may cost the whole size limit in work, so a reply cannot stack many.
const CODING_LIMIT: usize = 5;

impl Reply {
    /// The same reply with its body unpacked, within `size_limit`, and its text in UTF-8.
    ///
    /// This is for documents. A hook's own requests and the download of a component need the
    /// bytes as they were sent.
    pub fn decoded(mut self, size_limit: u64) -> Result<Self> {
        // Only the status of an error is read, and a damaged error page must not hide it.
        if !self.status.is_success() || self.body.is_empty() {
            return Ok(self);
        }
        let codings = self.codings();
        if codings.len() > CODING_LIMIT {
            return Err(self.invalid(&format!("more than {CODING_LIMIT} content encodings")));
        }
        for coding in codings.iter().rev() {
            let packed = self.body.as_slice();
            let unpacked = match coding.as_str() {
                "gzip" | "x-gzip" => unpack(|| MultiGzDecoder::new(packed), size_limit),
                // The standard means zlib's format by this name, and some servers mean the bare one.
                "deflate" => unpack(|| ZlibDecoder::new(packed), size_limit)
                    .or_else(|_| unpack(|| DeflateDecoder::new(packed), size_limit)),
                "br" | "zstd" | "compress" => Err(io::Error::other("use gzip, deflate or none")),
                // Swift repeats whatever the uploader put in this header, such as `utf-8`.
                _ => continue,
            };
            let unreadable =
                |error| self.invalid(&format!("{coding} that cannot be read: {error}"));
            self.body = unpacked.map_err(unreadable)?.ok_or_else(|| {
                let excess = format!("sent {coding} of more than the limit of {size_limit} bytes");
                self.error(Kind::TooLarge, &excess)
            })?;
        }
        // Bad bytes stay for the parser to refuse. Replacing them would alter a script unseen.
        let decoded = text::decode_as(self.charset().unwrap_or(UTF_8), &self.body);
        if !decoded.lossy && decoded.text.as_bytes() != self.body {
            self.body = decoded.text.into_owned().into();
        }
        Ok(self)
    }

    /// In the order in which they were applied.
    fn codings(&self) -> Vec<String> {
        let lists = self.headers.get_all("Content-Encoding").iter();
        let names = lists.filter_map(|list| list.to_str().ok()).flat_map(|list| list.split(','));
        names.map(|name| name.trim().to_lowercase()).collect()
    }

    fn charset(&self) -> Option<&'static Encoding> {
        let media_type: mime::Mime = self.header("Content-Type")?.parse().ok()?;
        Encoding::for_label(media_type.get_param(mime::CHARSET)?.as_str().as_bytes())
    }
}

/// All that a decoder yields, or `None` if that is over the limit.
fn unpack<R: Read>(decoder: impl Fn() -> R, limit: u64) -> io::Result<Option<Vec<u8>>> {
    // The first pass only counts, so that a small reply cannot make the agent take much memory.
    let size = io::copy(&mut decoder().take(limit.saturating_add(1)), &mut io::sink())?;
    if size > limit {
        return Ok(None);
    }
    let mut bytes = Vec::with_capacity(size as usize);
    decoder().read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}
