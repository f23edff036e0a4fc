//! HEAT_SIGNAL: Heat's own API, with a Keystone token.

use super::{Sender, required};
use crate::http::{self, Method, Request, Result};
use crate::model::Deployment;
use crate::openstack::Session;

pub fn send(
    sender: &Sender,
    mut session: Session,
    deployment: &Deployment,
    body: &str,
) -> Result<()> {
    let path = resource_path(deployment)?;
    let signal = |endpoint: &url::Url| {
        sender.allow(endpoint)?;
        let url = http::below(endpoint, path.iter().copied().chain(["signal"]));
        Ok(Request::new(Method::POST, url).json(body))
    };
    session.call(&sender.client, "orchestration", signal).map(drop)
}

/// `stacks/NAME/ID/resources/RESOURCE`
fn resource_path(deployment: &Deployment) -> Result<Vec<&str>> {
    let mut path = vec!["stacks"];
    path.extend(required(deployment, "deploy_stack_id")?.splitn(2, '/'));
    path.extend(["resources", required(deployment, "deploy_resource_name")?]);
    Ok(path)
}
