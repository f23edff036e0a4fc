//! Answers a registry's 401: with the stored password, or with a token from its token service.

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http_auth::{ChallengeParser, ChallengeRef};
use url::{Position, Url, form_urlencoded};

use super::login::{Login, Logins};
use super::reference::canonical_host;
use super::{REPLY_LIMIT, Repository};
use crate::capability::http::is_loopback;
use crate::catalog::fetch::request;
use crate::http::{self, Error, Kind, Method, Reply, Request};

impl Repository<'_> {
    /// Sets the authorization that the refusal asks for, as far as there is one to be had.
    pub(super) fn answer(&mut self, refusal: &Reply) -> Result<()> {
        let headers = refusal.headers.get_all("WWW-Authenticate").iter();
        let headers = headers.filter_map(|header| header.to_str().ok());
        let challenges =
            Vec::from_iter(headers.flat_map(|text| ChallengeParser::new(text).flatten()));
        let offered = |scheme| challenges.iter().find(|it| it.scheme.eq_ignore_ascii_case(scheme));

        self.authorization = if let Some(challenge) = offered("Bearer") {
            Some(format!("Bearer {}", self.token(challenge)?))
        } else if offered("Basic").is_some() {
            match self.login(None) {
                Some(Login::Password(pair)) => Some(basic(&pair)),
                _ => None,
            }
        } else {
            bail!(refusal.invalid("a refusal that offers neither a Basic nor a Bearer login"))
        };
        Ok(())
    }

    /// The login to present, to the registry or its token service. Trouble in finding it is only
    /// noted, since what is public can be pulled without it.
    fn login(&mut self, service: Option<&Url>) -> Option<Login> {
        let (host, name) = (&self.reference.host, &self.reference.name);
        let action = if self.is_pushing { "push to" } else { "pull" };
        let found = self.stored_login(service);
        self.login_advice = Some(match &found {
            Ok(_) => format!(
                "the login that is stored for {host} is wrong, or may not {action} {name}; run \
                 `docker login {host}`"
            ),
            Err(cause) => format!("{cause:#}"),
        });
        found.ok()
    }

    fn stored_login(&self, service: Option<&Url>) -> Result<Login> {
        // Whoever can send a template would otherwise read all that root can in that registry.
        ensure!(
            self.within.is_none(),
            "a template fetches only what is public; name a private component in policy's `source`"
        );
        let (logins, host) = (Logins::read()?, &self.reference.host);
        let file = logins.file.display();
        let login = logins.find(host)?.with_context(|| {
            format!(
                "{file} has no login for {host}; run `docker login {host}`, or set DOCKER_CONFIG"
            )
        })?;
        let Some(service) = service.filter(|_| !matches!(login, Login::RegistryToken(_))) else {
            return Ok(login);
        };
        let other = canonical_host(&service[Position::BeforeHost..Position::AfterPort]);
        ensure!(
            service.scheme() == "https" || is_loopback(service),
            "the login for {host} was not sent, since its token service, {other}, has no TLS"
        );
        // The other host's own login would not do. The registry gets the token that comes of it,
        // so any registry could then act for the user elsewhere.
        ensure!(
            service.host() == self.base.host()
                || self.reference.is_token_service(service)
                || logins.find(&other)?.as_ref() == Some(&login),
            "the login for {host} was not sent, since its token service is on another host; if \
             you trust {other} with it, store the same login for {other:?} under `auths` in {file}"
        );
        Ok(login)
    }

    fn token(&mut self, challenge: &ChallengeRef<'_>) -> Result<String> {
        let field = |name: &str| {
            let found = challenge.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
            found.map(|(_, value)| value.to_unescaped())
        };
        let realm = field("realm").context("the registry names no token service")?;
        let realm = http::parse_url("the registry's token service", &realm)?;
        let asked = field("scope").unwrap_or_default();
        let mut scopes = Vec::from_iter(asked.split_whitespace().map(String::from));
        // A push starts by looking, and one token is to last for all of it.
        if self.is_pushing || scopes.is_empty() {
            let actions = if self.is_pushing { "pull,push" } else { "pull" };
            let needed = format!("repository:{}:{actions}", self.reference.name);
            scopes.retain(|scope| *scope != needed);
            scopes.push(needed);
        }
        let service = field("service").map(|service| ("service", service));
        let mut url = realm.clone();
        url.query_pairs_mut()
            .extend_pairs(&service)
            .extend_pairs(scopes.iter().map(|scope| ("scope", scope)));
        let anonymous = request(url, REPLY_LIMIT);

        let with_login = match self.login(Some(&realm)) {
            None => None,
            Some(Login::RegistryToken(token)) => return Ok(token),
            Some(Login::Password(pair)) => {
                Some(anonymous.clone().header("Authorization", &basic(&pair)))
            }
            Some(Login::IdentityToken(token)) => {
                let mut form = form_urlencoded::Serializer::new(String::new());
                form.extend_pairs(&service).extend_pairs([
                    ("grant_type", "refresh_token"),
                    ("client_id", "heatshield"),
                    ("refresh_token", &token),
                    ("scope", &scopes.join(" ")),
                ]);
                let body = form.finish().into();
                let post = Request { method: Method::POST, body, ..request(realm, REPLY_LIMIT) };
                Some(post.header("Content-Type", "application/x-www-form-urlencoded"))
            }
        };
        let reply = with_login.map(|request| self.ask_service(&request)).transpose()?;
        // A login that has lapsed must not keep us from what is public. OAuth refuses with 400.
        let reply = match reply.filter(|reply| !matches!(reply.status.as_u16(), 400 | 401 | 403)) {
            Some(reply) => reply,
            None => self.ask_service(&anonymous)?,
        };
        let granted = self.accepted(reply)?.decoded(REPLY_LIMIT)?.json()?;
        let token = ["token", "access_token"]
            .into_iter()
            .find_map(|name| granted[name].as_str().filter(|token| !token.is_empty()));
        token.map(String::from).context("the registry's token service sent no token")
    }

    /// A redirect to another server drops a header, but it would repeat a body.
    fn ask_service(&self, first: &Request) -> http::Result<Reply> {
        http::follow(first, |request| {
            if !request.body.is_empty() && request.url.origin() != first.url.origin() {
                let what = "redirects to another server, which the login was not stored for";
                return Err(Error::about(&first.url, Kind::Settings, what));
            }
            self.exchange(request)
        })
    }
}

fn basic(pair: &[u8]) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(pair))
}
