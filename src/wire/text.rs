//! Values that JSON, TOML and the API's description all treat as text.

/// Has a type be written by its `Display`, and read by its `FromStr` from text or a whole number.
macro_rules! as_text {
    ($type:ident, $example:literal $(, $pattern:expr)?) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                let text = match serde_json::Value::deserialize(from)? {
                    serde_json::Value::String(text) => text,
                    other => other.to_string(),
                };
                text.parse().map_err(serde::de::Error::custom)
            }
        }

        impl utoipa::PartialSchema for $type {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                let text = utoipa::openapi::Object::builder();
                let text = text.schema_type(utoipa::openapi::Type::String);
                text.examples([$example])$(.pattern(Some($pattern)))?.into()
            }
        }

        impl utoipa::ToSchema for $type {}
    };
}

pub(crate) use as_text;

/// Text, or a bare number.
#[derive(serde::Serialize, utoipa::ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes")]
pub enum OrNumber<T> {
    Text(T),
    Number(u64),
}
