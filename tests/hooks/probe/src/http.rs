//! One request over bare wasi:http, as a hook in any language would make it.

use std::io::{Read, Write};

use heatshield_hook::{Context, Error, Result};
use wasip2::http::outgoing_handler;
use wasip2::http::types::{Fields, Method, OutgoingBody, OutgoingRequest, Scheme};

/// GETs the URL, or POSTs the body to it. Returns the reply's status and text.
pub fn send(url: &str, body: Option<&str>) -> Result<String> {
    let (scheme, rest) = url.split_once("://").context("no scheme")?;
    let (authority, path) = rest.split_at(rest.find('/').context("no path")?);
    let request = OutgoingRequest::new(Fields::new());
    let scheme = if scheme == "http" { Scheme::Http } else { Scheme::Https };
    let method = if body.is_some() { Method::Post } else { Method::Get };
    (request.set_scheme(Some(&scheme)))
        .and(request.set_method(&method))
        .and(request.set_authority(Some(authority)))
        .and(request.set_path_with_query(Some(path)))
        .map_err(|()| Error::new("bad URL"))?;

    let outgoing = request.body().ok().context("no body")?;
    let pending = outgoing_handler::handle(request, None)?;
    if let Some(body) = body {
        outgoing.write().ok().context("no stream")?.write_all(body.as_bytes())?;
    }
    OutgoingBody::finish(outgoing, None)?;
    pending.subscribe().block();

    let reply = pending.get().and_then(|reply| reply.ok()).context("no reply")??;
    let incoming = reply.consume().ok().context("no body")?;
    let mut text = String::new();
    incoming.stream().ok().context("no stream")?.read_to_string(&mut text)?;
    Ok(format!("{} {text}", reply.status()))
}
