//! HEAT_SIGNAL: Heat's own API, with a Keystone token.

use super::{Sender, required};
use crate::http::{Method, Request, Result};
use crate::model::Deployment;
use crate::openstack::{Session, resource_url};

pub fn send(
    sender: &Sender,
    mut session: Session,
    deployment: &Deployment,
    body: &str,
) -> Result<()> {
    let stack = required(deployment, "deploy_stack_id")?;
    let resource = required(deployment, "deploy_resource_name")?;
    let signal = |endpoint: &url::Url| {
        sender.allow(endpoint)?;
        let url = resource_url(endpoint, stack, resource, "signal");
        Ok(Request::new(Method::POST, url).json(body))
    };
    session.call(&sender.client, "orchestration", signal).map(drop)
}
