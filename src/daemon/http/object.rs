//! A request's body, which must be a JSON object.

use std::fmt;
use std::marker::PhantomData;

use axum::Json;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use tokio::time::timeout;

use super::Refusal;
use super::server::{IDLE_LIMIT, LARGEST_BODY};

/// By itself serde fills a struct from an array too, so that `[]` would pass for a request.
pub struct Object<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Object<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, state: &S) -> Result<Self, Refusal> {
        match timeout(IDLE_LIMIT, Json::from_request(request, state)).await {
            Ok(Ok(Json(object))) => Ok(object),
            Ok(Err(bad)) if bad.status() == StatusCode::PAYLOAD_TOO_LARGE => Err(Refusal::new(
                bad.status(),
                format!("a request's body has at most {LARGEST_BODY} bytes"),
            )),
            Ok(Err(bad)) => Err(Refusal::new(bad.status(), bad.body_text())),
            Err(_) => Err(Refusal::new(
                StatusCode::REQUEST_TIMEOUT,
                format!("the request's body has not ended after {IDLE_LIMIT:?}"),
            )),
        }
    }
}

struct Fields<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Fields(PhantomData)).map(Self)
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Fields<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<T, A::Error> {
        T::deserialize(MapAccessDeserializer::new(fields))
    }
}

#[cfg(test)]
mod tests {
    use axum::body::Body;
    use axum::http::header::CONTENT_TYPE;
    use futures_util::{StreamExt, stream};
    use tokio::time::Instant;

    use super::super::Reload;
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_body_that_stalls_is_refused_in_time() {
        let start = stream::iter([std::io::Result::Ok("{")]);
        let body = Body::from_stream(start.chain(stream::pending()));
        let request = Request::builder().header(CONTENT_TYPE, "application/json");
        let sent_at = Instant::now();
        let read = Object::<Reload>::from_request(request.body(body).unwrap(), &()).await;
        assert!(matches!(read, Err(Refusal(408, _))));
        assert_eq!(sent_at.elapsed(), IDLE_LIMIT);
    }
}
