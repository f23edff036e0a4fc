//! POLL_SERVER_CFN: `DescribeStackResource` on Heat's CloudFormation API.

use super::{Fetch, Fetched, Fingerprint, as_document, joined};
use crate::http::{Client, Error, Kind, Method, Reply, Request, Result};
use crate::model::Raw;
use crate::openstack::ec2::Keys;
use crate::settings;

pub struct Cfn {
    settings: settings::Cfn,
    last: Fingerprint,
}

impl Cfn {
    pub fn new(settings: settings::Cfn) -> Self {
        Self { settings, last: Fingerprint::default() }
    }

    fn describe(&self, client: &Client, resource: &str) -> Result<Reply> {
        let settings::Cfn { endpoint, stack_name, .. } = &self.settings;
        let query = [
            ("Action", "DescribeStackResource"),
            ("StackName", stack_name),
            ("LogicalResourceId", resource),
        ];
        let url = Keys::of(&self.settings).sign(&Method::GET, &endpoint.url, &query);
        let request = Request::new(Method::GET, url).header("Content-Type", "application/json");
        client.follow(&request.timeout(endpoint.timeout))?.ok()
    }
}

impl Fetch for Cfn {
    fn fetch(&mut self, client: &Client, remembered: bool) -> Result<Fetched> {
        let mut replies = Vec::new();
        for path in &self.settings.paths {
            let (resource, field) = split(path).ok_or_else(|| {
                Error::new(
                    Kind::Settings,
                    format!("[cfn] path = {path} must be like server.Metadata"),
                )
            })?;
            replies.push((self.describe(client, resource)?, field));
        }
        let bodies: Vec<&[u8]> = replies.iter().map(|(reply, _)| reply.body.as_slice()).collect();
        self.last.unless_same(self.last.of(bodies), remembered, || {
            let documents = replies.iter().map(|(reply, field)| extract(reply, field));
            Ok(Fetched::Document(joined(documents.collect::<Result<_>>()?)))
        })
    }
}

/// The resource, and the rest. A resource's name may have dots, and Heat's field is `Metadata`.
fn split(path: &str) -> Option<(&str, &str)> {
    let dots = || path.match_indices('.').map(|(at, _)| (&path[..at], &path[at + 1..]));
    dots().find(|(_, rest)| rest.split('.').next() == Some("Metadata")).or_else(|| dots().next())
}

/// `path` is a field of the resource, then perhaps keys inside its JSON.
fn extract(reply: &Reply, path: &str) -> Result<Raw> {
    let mut keys = path.split('.');
    let field = keys.next().unwrap_or_default();
    let text = String::from_utf8_lossy(&reply.body);
    let xml = roxmltree::Document::parse(&text)
        .map_err(|error| reply.invalid(&format!("bad XML: {error}")))?;
    let mut element = Some(xml.root_element());
    for name in ["DescribeStackResourceResult", "StackResourceDetail", field] {
        element =
            element.and_then(|parent| parent.children().find(|child| child.has_tag_name(name)));
    }
    let json = element
        .and_then(|element| element.text())
        .ok_or_else(|| reply.invalid(&format!("no {field}")))?;
    let mut value =
        Raw::new(json.into()).map_err(|error| reply.invalid(&format!("bad JSON: {error}")))?;
    for key in keys {
        value = value.get(key).ok_or_else(|| reply.invalid(&format!("no key {key}")))?;
    }
    as_document(value, reply)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_resources_name_may_have_dots() {
        for (resource, rest) in
            [("web.example.org", "Metadata"), ("a.b", "Metadata.key.Metadata"), ("a", "Other.key")]
        {
            assert_eq!(super::split(&format!("{resource}.{rest}")), Some((resource, rest)));
        }
    }
}
