//! Which proxy a request goes through. The variables mean what they mean to Python's requests, since
//! images carry them over from the Python agent.

use std::net::IpAddr;

use ipnet::IpNet;
use url::Url;

use super::{Error, Kind, Result};

/// `None` if the request goes straight to its server.
pub fn for_url(url: &Url) -> Result<Option<Url>> {
    choose(url, |name| std::env::var(name).ok())
}

fn choose(url: &Url, environment: impl Fn(&str) -> Option<String>) -> Result<Option<Url>> {
    // The lower-case name wins, even if it is set to nothing.
    let variable = |name: &str| {
        let value = environment(name).or_else(|| environment(&name.to_uppercase()))?;
        (!value.trim().is_empty()).then(|| (name.to_owned(), value.trim().to_owned()))
    };
    // Only for this one, an empty value leaves the upper-case name in force.
    let is_direct = (variable("no_proxy").or_else(|| variable("NO_PROXY")))
        .is_some_and(|(_, list)| list.split(',').any(|entry| covers(entry.trim(), url)));
    let named = variable(&format!("{}_proxy", url.scheme())).or_else(|| variable("all_proxy"));
    let Some((name, text)) = named.filter(|_| !is_direct) else { return Ok(None) };
    let text = if text.contains("://") { text } else { format!("http://{text}") };
    // The value is left out, since it may hold a password. A result can wait until it is mended.
    if has_login_cut_short(&text) {
        let advice = "has one of / ? # \\ before an @; percent-encode them in its user name and \
                      password, as %2F, %3F, %23 and %5C";
        return Err(Error::new(Kind::Connect, format!("{name} {advice}")));
    }
    let proxy = super::parse_url(&name, &text);
    proxy.map(Some).map_err(|error| Error { kind: Kind::Connect, ..error })
}

/// These characters end a URL's host, so the start of the login would be taken for the proxy.
fn has_login_cut_short(url: &str) -> bool {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    rest.rsplit_once('@').is_some_and(|(login, _)| login.contains(['/', '?', '#', '\\']))
}

/// Whether an entry of `no_proxy` takes in the URL's server.
fn covers(entry: &str, url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    let address: Option<IpAddr> = host.trim_matches(['[', ']']).parse().ok();
    if let Ok(network) = entry.parse().or_else(|_| entry.parse::<IpAddr>().map(IpNet::from)) {
        return address.is_some_and(|address| network.contains(&address));
    }
    let name = entry.trim_start_matches("*.").trim_start_matches('.').to_lowercase();
    let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
    let is_within = |ours: &str| ours == name || ours.ends_with(&format!(".{name}"));
    entry == "*" || !name.is_empty() && (is_within(host) || is_within(&with_port))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy(url: &str, variables: &[(&str, &str)]) -> Result<Option<String>> {
        let get = |name: &str| variables.iter().find(|one| one.0 == name).map(|one| one.1.into());
        Ok(choose(&url.parse().unwrap(), get)?.map(String::from))
    }

    #[test]
    fn no_proxy_takes_names_ports_addresses_and_networks() {
        for (url, direct, proxied) in [
            (
                "http://api.heat.test:8004/",
                "*|heat.test|.heat.test|*.heat.test|HEAT.test:8004|a, api.heat.test:8004 ,b",
                "eat.test|heat.test:8000|api.heat|,|10.0.0.0/8",
            ),
            ("http://heat.test/", "heat.test:80|.heat.test", "heat.test:443"),
            ("http://10.1.2.3:8004/", "10.1.2.3|10.0.0.0/8|10.1.2.3:8004", "10.1.2.30|11.0.0.0/8"),
            ("http://[fd00::1]:8004/", "fd00::1|[fd00::1]|[fd00::1]:8004|fd00::/8", "fd00::2"),
        ] {
            let is_direct =
                |list| proxy(url, &[("http_proxy", "p"), ("no_proxy", list)]).unwrap().is_none();
            direct.split('|').for_each(|list| assert!(is_direct(list), "{url} {list}"));
            proxied.split('|').for_each(|list| assert!(!is_direct(list), "{url} {list}"));
        }
    }

    #[test]
    fn the_lower_case_variable_of_the_scheme_comes_first() {
        let chosen = |variables| proxy("https://heat.test", variables).unwrap();
        let both =
            [("HTTPS_PROXY", "upper"), ("https_proxy", " lower:3128 "), ("all_proxy", "all")];
        assert_eq!(chosen(&both).unwrap(), "http://lower:3128/");
        assert_eq!(
            chosen(&[("http_proxy", "other"), ("ALL_PROXY", "all")]).unwrap(),
            "http://all/"
        );
        assert_eq!(chosen(&[("HTTPS_PROXY", "upper"), ("https_proxy", "")]), None);
        assert_eq!(chosen(&[("all_proxy", "p"), ("no_proxy", ""), ("NO_PROXY", "*")]), None);
    }

    #[test]
    fn a_password_that_needs_encoding_is_refused_and_not_shown() {
        let with = |value| proxy("http://heat.test", &[("http_proxy", value)]);
        for value in [
            "http://me:2024#pw@p:3128",
            "me:2024/pw@p",
            "me:2024?pw@p",
            "me:2024\\pw@p",
            "me:pw#2024@p",
            "me:a@2024#pw@p",
        ] {
            let message = with(value).unwrap_err().message;
            assert!(message.contains("percent-encode") && !message.contains("2024"), "{message}");
        }
        assert_eq!(with("me:a@%23@p:1/").unwrap().unwrap(), "http://me:a%40%23@p:1/");
    }

    #[test]
    fn an_unusable_proxy_is_named_by_its_variable() {
        let error =
            proxy("http://heat.test", &[("all_proxy", "socks5://me:sesame@p")]).unwrap_err();
        assert_eq!(error.message, "all_proxy is not an http or https URL");
        assert!(error.is_transient());
    }
}
