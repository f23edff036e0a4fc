//! Version 2 of AWS's query signatures, which Heat's CFN API checks through Keystone.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use ring::hmac;
use url::{Position, Url};

use crate::http::Method;
use crate::settings::Cfn;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub struct Keys<'a> {
    access: &'a str,
    secret: &'a str,
}

impl<'a> Keys<'a> {
    pub fn of(cfn: &'a Cfn) -> Self {
        Self { access: &cfn.access_key_id, secret: &cfn.secret_access_key }
    }

    /// `url` with `parameters` as its query, signed.
    pub fn sign(&self, method: &Method, url: &Url, parameters: &[(&str, &str)]) -> Url {
        let mut parameters = parameters.to_vec();
        parameters.extend([
            ("AWSAccessKeyId", self.access),
            ("SignatureMethod", "HmacSHA256"),
            ("SignatureVersion", "2"),
        ]);
        parameters.sort_unstable();
        let query: Vec<String> = parameters.iter().map(|(name, value)| pair(name, value)).collect();
        let query = query.join("&");

        // The host as the Host header will spell it, since that is what Heat passes on.
        let host = &url[Position::BeforeHost..Position::AfterPort];
        // Heat checks the decoded path. It matters for the ARN in a signal's.
        let path = percent_decode_str(url.path()).decode_utf8_lossy();
        let text = format!("{method}\n{host}\n{path}\n{query}");
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.secret.as_bytes());
        let signature = BASE64_STANDARD.encode(hmac::sign(&key, text.as_bytes()));

        let mut signed = url.clone();
        signed.set_query(Some(&format!("{query}&{}", pair("Signature", &signature))));
        signed
    }
}

fn pair(name: &str, value: &str) -> String {
    format!("{name}={}", utf8_percent_encode(value, ESCAPED))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signs_as_the_python_agent_does() {
        let keys = Keys { access: "AK", secret: "SK" };
        let parameters = [
            ("StackName", "my stack"),
            ("Action", "DescribeStackResource"),
            ("LogicalResourceId", "srv"),
        ];
        let url = "http://127.0.0.1:8111/cfn/v1/".parse().unwrap();
        let signed = keys.sign(&Method::GET, &url, &parameters);
        let (_, signature) = signed.query_pairs().last().unwrap();
        assert_eq!(signature, "AVBWst8GBhDacZoAwEuSylAaz+F/16g3/4j9QqFvRXU=");
    }
}
