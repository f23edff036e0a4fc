//! ZAQAR_SIGNAL: one message on the deployment's own queue.

use super::Sender;
use crate::http::{Method, Request, Result};
use crate::openstack::Session;

pub fn send(sender: &Sender, mut session: Session, queue: &str, body: &str) -> Result<()> {
    let messages = format!(r#"{{"messages": [{{"ttl": 600, "body": {body}}}]}}"#);
    let post = |url: url::Url| {
        sender.allow(&url)?;
        Ok(Request::new(Method::POST, url).json(messages.as_str()))
    };
    session.call_queue(&sender.client, queue, post).map(drop)
}
