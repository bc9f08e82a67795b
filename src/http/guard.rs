//! Keeping strangers, and web pages in the operator's browser, from acting through the API.

use std::net::IpAddr;

use axum::{
    extract::{Request, State},
    http::{HeaderValue, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};
use sha2::{Digest, Sha256};
use tidegate_scalers::Secret;

const POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub async fn require_token(State(token): State<Option<Secret>>, request: Request, next: Next) -> Response {
    let Some(token) = token else {
        return (StatusCode::FORBIDDEN, "orders over HTTP need a `token` in the config").into_response();
    };
    let given =
        request.headers().get(header::AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    // Digests, so that the time taken says nothing of the token.
    if given.map(Sha256::digest) != Some(Sha256::digest(token.expose())) {
        return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], "the token is missing or wrong")
            .into_response();
    }
    next.run(request).await
}

/// A page can point its own name at 127.0.0.1 and then read what is there, so on loopback only loopback's names are served.
pub async fn protect_browsers(State(on_loopback): State<bool>, request: Request, next: Next) -> Response {
    let is_local =
        |host: &str| host.eq_ignore_ascii_case("localhost") || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    let host = request.headers().get(header::HOST).map(|host| Authority::try_from(host.as_bytes()));
    if on_loopback && host.is_some_and(|host| !host.is_ok_and(|host| is_local(host.host()))) {
        return (StatusCode::MISDIRECTED_REQUEST, "on loopback, the Host header must be localhost or an IP address")
            .into_response();
    }
    let mut response = next.run(request).await;
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
