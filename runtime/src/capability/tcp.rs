//! `tcp`: addresses that the programs of a private copy may connect to. The pass listens at the same
//! address inside the copy, and carries each connection out.

use std::fmt::{self, Display};
use std::net::SocketAddr;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{Capability, listed, toml_line};
use crate::paths::Paths;

/// Each takes a socket and an address inside the copy.
pub const ADDRESS_LIMIT: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Addresses(pub Vec<Address>);

/// An IP address and a port. There are no names, since a copy has no DNS.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Address(pub SocketAddr);

impl Addresses {
    pub fn allows(&self, address: SocketAddr) -> bool {
        self.0.contains(&Address(address))
    }
}

impl Capability for Addresses {
    fn policy_lines(&self, _: &Paths) -> Vec<String> {
        Vec::from_iter((!self.0.is_empty()).then(|| toml_line("tcp", &self.0)))
    }

    fn explain(&self) -> Vec<(&'static str, String)> {
        Vec::from_iter((!self.0.is_empty()).then(|| ("tcp", listed(&self.0, ""))))
    }
}

impl TryFrom<String> for Address {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        let is_one_place = |address: &SocketAddr| {
            address.port() != 0 && !address.ip().is_unspecified() && !address.ip().is_multicast()
        };
        let address = text.parse().ok().filter(is_one_place).with_context(|| {
            format!("{text:?} must be an IP address and a port, such as \"127.0.0.1:80\"")
        })?;
        Ok(Self(SocketAddr::new(address.ip().to_canonical(), address.port())))
    }
}

impl From<Address> for String {
    fn from(address: Address) -> Self {
        address.to_string()
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_one_ip_and_one_port() {
        for text in ["127.0.0.1:80", "10.0.0.5:5432", "[::1]:80"] {
            assert_eq!(Address::try_from(text.to_owned()).unwrap().to_string(), text);
        }
        for text in ["127.0.0.1", "db:5432", "0.0.0.0:80", "10.0.0.5:0", "224.0.0.1:1", "*:80"] {
            assert!(Address::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
