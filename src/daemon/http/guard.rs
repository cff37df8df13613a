//! Who may use the API: whoever has the token, and on loopback anyone but another site's page.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use super::{Api, Refusal};
use crate::daemon::fleet::Secret;

/// How a connection came in.
#[derive(Clone)]
pub struct Arrival {
    pub is_loopback: bool,
    pub is_tls: bool,
    /// The highest [`Standing`] that any request has earned it, or 0.
    pub standing: Arc<AtomicU8>,
}

/// When connections are too many, those of the lowest standing make way.
pub enum Standing {
    Admitted = 1,
    Streaming,
}

impl Arrival {
    pub fn earn(&self, standing: Standing) {
        self.standing.fetch_max(standing as u8, Ordering::Relaxed);
    }
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name).map(|it| it.to_str().unwrap_or_default())
}

fn has_token(headers: &HeaderMap, token: &Secret) -> bool {
    let credentials = text(headers, header::AUTHORIZATION).and_then(|it| it.split_once(' '));
    credentials.is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case("bearer")
            && given.trim().as_bytes().ct_eq(token.as_bytes()).into()
    })
}

fn is_proxied(headers: &HeaderMap) -> bool {
    headers.contains_key(header::FORWARDED) || headers.contains_key("x-forwarded-for")
}

/// A web page can reach a loopback port under a name of its own, but not under an address.
fn is_direct(host: &str) -> bool {
    let is_address = |it: &str| it.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    host.parse::<Authority>()
        .is_ok_and(|it| it.host().eq_ignore_ascii_case("localhost") || is_address(it.host()))
}

/// A page from one node goes on with another when the first dies.
async fn is_of_fleet(api: &Api, origin: &str) -> bool {
    let spellings = ["//127.0.0.1:", "//[::1]:"].map(|it| origin.replace("//localhost:", it));
    let websites = api.ask(|_, node| node.websites()).await.unwrap_or_default();
    websites
        .iter()
        .any(|it| spellings.contains(&it.to_string()))
}

pub async fn admit(
    State(api): State<Api>,
    Extension(arrival): Extension<Arrival>,
    request: Request,
    next: Next,
) -> Response {
    let (plan, headers) = (api.reloader.plan(), request.headers().clone());
    let host = text(&headers, header::HOST).unwrap_or_default();
    let scheme = if arrival.is_tls { "https" } else { "http" };
    let is_own_page = match text(&headers, header::ORIGIN) {
        Some(origin) => origin == format!("{scheme}://{host}") || is_of_fleet(&api, origin).await,
        None => true,
    };
    // No browser adds the token by itself, so a page that has it may come from anywhere.
    let is_shared = is_own_page || plan.token.is_some();
    let forbidden = |cause| Refusal::new(StatusCode::FORBIDDEN, cause).into_response();

    let let_in = |request| {
        arrival.earn(Standing::Admitted);
        next.run(request)
    };

    let mut response = if request.method() == Method::OPTIONS && is_shared {
        let allowed = [
            (
                header::ACCESS_CONTROL_ALLOW_METHODS,
                "GET, PUT, POST, DELETE",
            ),
            (
                header::ACCESS_CONTROL_ALLOW_HEADERS,
                "authorization, content-type",
            ),
            (header::ACCESS_CONTROL_MAX_AGE, "600"),
        ];
        (StatusCode::NO_CONTENT, allowed).into_response()
    } else if plan
        .token
        .as_ref()
        .is_some_and(|it| has_token(&headers, it))
    {
        let_in(request).await
    } else if !arrival.is_loopback || plan.token.is_some() && is_proxied(&headers) {
        let cause = match headers.contains_key(header::AUTHORIZATION) {
            true => "that is not this node's token",
            false => {
                "off loopback the API needs its token, as `Authorization: Bearer TOKEN` or --token-file"
            }
        };
        (
            [(header::WWW_AUTHENTICATE, "Bearer")],
            Refusal::new(StatusCode::UNAUTHORIZED, cause),
        )
            .into_response()
    } else if !is_direct(host) {
        forbidden("without the token, a node must be asked as localhost or by its address")
    } else if !is_own_page {
        forbidden("a page from another site may not use the API")
    } else {
        let_in(request).await
    };
    let added = response.headers_mut();
    added.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    added.insert(
        header::X_CONTENT_TYPE_OPTIONS,
        HeaderValue::from_static("nosniff"),
    );
    if let Some(origin) = headers.get(header::ORIGIN).filter(|_| is_shared) {
        added.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
    }
    response
}
