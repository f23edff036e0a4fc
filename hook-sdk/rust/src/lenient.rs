//! Reads values as the type that a hook asks for.
//!
//! Heat does not coerce inputs, and turns undeclared ones into strings. Errors name the member
//! and the type but never the value, which may be a password.

use std::fmt::{self, Display};

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
use serde_json::{Map, Value};

use crate::json;

pub fn value<T: DeserializeOwned>(value: &Value) -> Result<T, Mismatch> {
    T::deserialize(Lenient::new("it", value.clone()))
}

pub fn member<T: DeserializeOwned>(map: &Map<String, Value>, name: &str) -> Result<T, Mismatch> {
    match map.get(name) {
        Some(value) => T::deserialize(Lenient::named(name, value.clone())),
        None => T::deserialize(Value::Null).map_err(|_| Mismatch(format!("`{name}` is missing"))),
    }
}

pub fn members<T: DeserializeOwned>(map: &Map<String, Value>) -> Result<T, Mismatch> {
    value(&Value::Object(map.clone()))
}

#[derive(Debug)]
pub struct Mismatch(String);

impl Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Mismatch {}

impl de::Error for Mismatch {
    fn custom<T: Display>(message: T) -> Self {
        Self(message.to_string())
    }

    fn missing_field(name: &'static str) -> Self {
        Self(format!("`{name}` is missing"))
    }
}

struct Lenient {
    label: String,
    value: Value,
}

impl Lenient {
    fn new(label: &str, value: Value) -> Self {
        let label = label.into();
        Self { label, value }
    }

    fn named(name: &str, value: Value) -> Self {
        Self::new(&format!("`{name}`"), value)
    }

    /// Text that holds JSON becomes that JSON.
    fn decoded(mut self) -> Self {
        if let Some(text) = self.value.as_str().map(str::trim) {
            let text = match text {
                "True" => "true",
                "False" => "false",
                other => other,
            };
            if let Ok(value) = serde_json::from_str(text) {
                self.value = value;
            }
        }
        self
    }

    fn strictly<'de, V: Visitor<'de>>(
        self,
        visitor: V,
        read: impl FnOnce(Value, V) -> serde_json::Result<V::Value>,
    ) -> Result<V::Value, Mismatch> {
        let wanted = format!("{}", &visitor as &dyn de::Expected);
        let label = self.label;
        read(self.value, visitor).map_err(|_| Mismatch(format!("{label} must be {wanted}")))
    }
}

impl IntoDeserializer<'_, Mismatch> for Lenient {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! scalars {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
            self.decoded().strictly(visitor, Value::$method)
        }
    )*};
}

impl<'de> Deserializer<'de> for Lenient {
    type Error = Mismatch;

    scalars! {
        deserialize_bool deserialize_f32 deserialize_f64
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
    }

    serde::forward_to_deserialize_any! {
        char bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        self.strictly(visitor, Value::deserialize_any)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        self.deserialize_string(visitor)
    }

    fn deserialize_string<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Mismatch> {
        self.value = json::text(&self.value).into();
        self.deserialize_any(visitor)
    }

    /// Heat gives an unset input the empty string.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        if self.value.is_null() || self.value == "" {
            return visitor.visit_none();
        }
        visitor.visit_some(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Mismatch> {
        if self.value.as_str().is_some_and(|text| text.starts_with('[')) {
            self = self.decoded();
        }
        let items: Vec<Value> = match self.value {
            Value::Array(items) => items,
            Value::String(text) if text.is_empty() => Vec::new(),
            Value::String(text) => text.split(',').map(|item| item.trim().into()).collect(),
            _ => return self.strictly(visitor, Value::deserialize_seq),
        };
        let label = format!("each item of {}", self.label);
        let items = items.into_iter().map(|item| Self::new(&label, item));
        SeqDeserializer::new(items).deserialize_any(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let this = self.decoded();
        let Value::Object(members) = this.value else {
            return Err(Mismatch(format!("{} must be an object", this.label)));
        };
        let members = members.into_iter().map(|(name, value)| {
            let value = Self::named(&name, value);
            (name, value)
        });
        MapDeserializer::new(members).deserialize_any(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        self.deserialize_map(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        let label = self.label;
        (self.value.deserialize_enum(name, variants, visitor))
            .map_err(|_| Mismatch(format!("{label} must be one of {}", variants.join(", "))))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::Deployment;

    #[test]
    fn inputs_convert_to_the_type_asked_for() {
        let deployment = Deployment::for_test()
            .with_input("port", "8080")
            .with_input("debug", "True")
            .with_input("ports", "80, 443")
            .with_input("ratio", 2.5)
            .with_input("map", json!({"a": [1, null]}))
            .with_input("unset", "");
        assert_eq!(deployment.input::<u16>("port").unwrap(), 8080);
        assert!(deployment.input::<bool>("debug").unwrap());
        assert_eq!(deployment.input::<Vec<u16>>("ports").unwrap(), [80, 443]);
        assert_eq!(deployment.input::<f64>("ratio").unwrap(), 2.5);
        assert_eq!(deployment.input::<crate::Value>("ratio").unwrap(), 2.5);
        assert_eq!(deployment.input::<String>("map").unwrap(), r#"{"a": [1, null]}"#);
        assert_eq!(deployment.input::<Option<u8>>("unset").unwrap(), None);
        assert_eq!(deployment.input::<Option<u8>>("absent").unwrap(), None);
    }

    #[test]
    fn errors_name_the_input_and_keep_its_value_secret() {
        #[derive(Debug, serde::Deserialize)]
        struct Inputs {
            #[serde(rename = "port")]
            _port: u16,
        }
        let wrong = Deployment::for_test().with_input("port", "hunter2");
        let error = wrong.inputs::<Inputs>().unwrap_err();
        assert_eq!(error.to_string(), "bad input: `port` must be u16");
        let error = Deployment::for_test().inputs::<Inputs>().unwrap_err();
        assert_eq!(error.to_string(), "bad input: `port` is missing");
    }
}
