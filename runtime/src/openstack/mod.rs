//! How OpenStack's services want to be asked.

pub mod ec2;
mod keystone;

pub use keystone::{Credentials, Session};
