//! How OpenStack's services want to be asked.

pub mod ec2;
mod keystone;

use url::Url;

pub use keystone::Session;

/// A URL below one resource in Heat's API. `stack` is `NAME/ID`.
pub fn resource_url(endpoint: &Url, stack: &str, resource: &str, leaf: &str) -> Url {
    let path =
        ["stacks"].into_iter().chain(stack.splitn(2, '/')).chain(["resources", resource, leaf]);
    crate::http::below(endpoint, path)
}
