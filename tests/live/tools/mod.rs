//! The built-in hooks with the real tools, and side by side with the Python hooks.

mod ansible;
mod cfn_init;
#[path = "../../e2e/tools/fake.rs"]
mod fake;
mod peer;
mod salt;

use crate::support::*;

fn granting(group: &str) -> Node {
    Node::with_policy(&format!("[hook.{group}]\nexec = 'host'"))
}
