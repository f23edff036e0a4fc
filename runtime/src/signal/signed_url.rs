//! CFN_SIGNAL and TEMP_URL_SIGNAL: a URL that carries its own signature.

use std::time::Duration;

use url::Url;

use super::{Sender, heat};
use crate::http::{Error, Method, Request, Result, StatusCode};
use crate::model::Deployment;
use crate::openstack::{Session, ec2};

/// How long a stock Keystone honours a CFN signature. Heat never renews one.
const LIFETIME: Duration = Duration::from_secs(15 * 60);

pub fn send(
    sender: &Sender,
    deployment: &Deployment,
    url: Url,
    put: bool,
    body: &str,
) -> Result<()> {
    let method = if put { Method::PUT } else { Method::POST };
    let send = |url: Url| {
        let request = Request::new(method.clone(), url).json(body);
        sender.client.send_result(&request, &|next| sender.policy.check_signal_host(next))
    };
    let refusal = match send(url.clone()) {
        Err(error) if !put && error.status == Some(StatusCode::FORBIDDEN) => error,
        sent => return sent,
    };

    // Heat also takes the result under the credentials that the server polls with.
    let refusal = if is_fresh(&url) { passing(refusal) } else { expired(refusal) };
    let own = sender.settings.as_ref();
    let cfn = own.and_then(|own| own.cfn.as_ref());
    let keystone = own.and_then(|own| {
        let heat = own.heat.as_ref().map(|heat| &heat.credentials);
        heat.or(own.zaqar.as_ref().map(|zaqar| &zaqar.credentials))
    });
    let again = match (cfn, keystone) {
        // Our signature goes to our own Heat, and for a signal only.
        (Some(cfn), _)
            if cfn.endpoint.url.origin() == url.origin() && url.path().contains("/signal/") =>
        {
            match send(ec2::Keys::of(cfn).sign(&method, &url, &[])) {
                Err(error) if error.status == Some(StatusCode::FORBIDDEN) => {
                    return Err(own_refused(error));
                }
                sent => sent,
            }
        }
        (_, Some(credentials)) => {
            let session = Session::for_signals(credentials.clone(), &sender.policy);
            heat::send(sender, session, deployment, body)
        }
        _ => return Err(refusal),
    };
    again.map_err(|error| {
        if error.is_transient() {
            return error;
        }
        let message = format!("{refusal}. The server's own credentials did not help: {error}");
        Error { message, ..refusal }
    })
}

fn is_fresh(url: &Url) -> bool {
    let made = url.query_pairs().find(|(name, _)| name == "Timestamp");
    let made = made.and_then(|(_, time)| humantime::parse_rfc3339_weak(&time).ok());
    made.is_some_and(|made| made.elapsed().unwrap_or_default() < LIFETIME)
}

/// Heat answers 403 to a good signature too, while Keystone does not confirm it.
fn passing(refusal: Error) -> Error {
    Error::new(
        refusal.kind,
        format!("{refusal}, so the signature is wrong, or Keystone did not confirm it"),
    )
}

/// Our own signature is new each time, so no expiry ends the attempts.
fn own_refused(refusal: Error) -> Error {
    let message = format!(
        "{refusal}, both the URL's and the server's own, so Keystone did not confirm them, or the \
         server's key or clock is wrong"
    );
    Error { is_in_doubt: true, ..Error::new(refusal.kind, message) }
}

fn expired(refusal: Error) -> Error {
    let message = format!(
        "{refusal}. A CFN_SIGNAL URL expires 15 minutes after Heat makes it; give a slow \
         deployment `signal_transport: HEAT_SIGNAL`, or raise Keystone's [credential] auth_ttl"
    );
    Error { message, ..refusal }
}
