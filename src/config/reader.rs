//! Turns the tree of text into config types, so that every error has its line and its key.
//!
//! It also holds the file's conventions: `type` picks an enum's variant, a single value is a list of one,
//! variables expand in values, and `password_file` stands for `password`.

use std::{path::Path, str::FromStr};

use serde::de::{
    self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor,
    value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer},
};

use super::{
    node::{Entry, Node, Value, same_name},
    problem::Problem,
    read_bounded,
    variables::{Variables, expand},
};

/// Keys ending in one of these may be given as `<key>_file`.
pub const SECRET_KEYS: [&str; 4] = ["password", "secret", "token", "url"];
const LARGEST_SECRET: u64 = 1 << 20;

/// What a config may draw on besides its own text.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    /// With `None`, values are taken as they are and no file is read.
    pub variables: Option<Variables<'a>>,
    /// Relative paths start here.
    pub folder: &'a Path,
}

impl Surroundings<'_> {
    pub fn none() -> Self {
        Self { variables: None, folder: Path::new("") }
    }

    /// Reads a source or a target: a map whose `type` says which kind it is.
    pub fn read_typed<T: DeserializeOwned>(self, node: &Node) -> Result<T, Problem> {
        match node.entry("type") {
            Some(_) => self.read(node),
            None => Err(Problem::new("`type` is required, as in { type: …, key: value }").at(node.line)),
        }
    }

    pub fn read<T: DeserializeOwned>(self, node: &Node) -> Result<T, Problem> {
        T::deserialize(Reader { node, around: self, from_file: false, in_list: false })
            .map_err(|problem| problem.at(node.line))
    }
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    node: &'a Node,
    around: Surroundings<'a>,
    /// The node names a file that holds the value.
    from_file: bool,
    in_list: bool,
}

impl<'a> Reader<'a> {
    fn of(self, node: &'a Node) -> Self {
        Self { node, from_file: false, in_list: false, ..self }
    }

    fn text(self) -> Result<String, Problem> {
        let text = match &self.node.value {
            Value::Text(text) => match self.around.variables {
                Some(variables) => expand(text, variables).map_err(|problem| problem.at(self.node.line))?,
                None if self.from_file => return Err(Problem::new("a label cannot name a file")),
                None => text.clone(),
            },
            Value::Null => return Err(Problem::new("needs a value")),
            Value::List(_) | Value::Map(_) => return Err(Problem::new("expected a single value").at(self.node.line)),
        };
        if !self.from_file {
            return Ok(text);
        }
        if text.contains("://") {
            return Err(Problem::new("expected the path of a file that holds the value"));
        }
        let secret = std::fs::File::open(self.around.folder.join(&text))
            .and_then(|file| read_bounded(file, LARGEST_SECRET))
            .map_err(|error| Problem::new(format!("cannot read {text}: {error}")))?;
        Ok(secret.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
    }

    fn parse<T: FromStr>(self, expected: &str) -> Result<T, Problem> {
        let text = self.text()?;
        text.trim().to_lowercase().parse().map_err(|_| Problem::new(format!("expected {expected}")))
    }

    fn entries(self, fields: Option<&'static [&'static str]>) -> Result<Entries<'a>, Problem> {
        Ok(Entries { reader: self, rest: self.node.entries()?.iter(), fields, current: None })
    }
}

macro_rules! parse_scalars {
    ($($method:ident => $visit:ident, $expected:literal;)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
            visitor.$visit(self.parse($expected)?)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Reader<'_> {
    type Error = Problem;

    parse_scalars! {
        deserialize_bool => visit_bool, "true or false";
        deserialize_u8 => visit_u8, "a whole number from 0 to 255";
        deserialize_u16 => visit_u16, "a whole number from 0 to 65535";
        deserialize_u32 => visit_u32, "a whole number from 0 to 4294967295";
        deserialize_u64 => visit_u64, "a whole number, 0 or more";
        deserialize_i64 => visit_i64, "a whole number";
        deserialize_f64 => visit_f64, "a number";
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 f32 char str string bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_string(self.text()?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match self.node.value {
            Value::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_seq(SeqDeserializer::new(
            self.node.items().iter().map(|item| Self { in_list: true, ..self.of(item) }),
        ))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_map(self.entries(None)?)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        // A key that is missing from an item of a list is missing at that item's line.
        let line = self.in_list.then_some(self.node.line);
        visitor.visit_map(self.entries(Some(fields))?).map_err(|problem| line.into_iter().fold(problem, Problem::at))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        let variant = |reader: Reader<'_>| {
            let written = reader.text()?;
            let known = variants.iter().find(|name| same_name(&written, name)).copied();
            known.ok_or_else(|| <Problem as de::Error>::unknown_variant(&written, variants).at(reader.node.line))
        };
        let Some(tag) = self.node.entry("type") else {
            return visitor.visit_enum(variant(self)?.into_deserializer());
        };
        let name = variant(self.of(&tag.node)).map_err(|problem| problem.under("type"))?;
        let settings = self.node.without(|entry| entry.is("type"))?;
        let settings = Reader { node: &settings, around: self.around, from_file: false, in_list: false };
        visitor.visit_enum(MapAccessDeserializer::new(MapDeserializer::new([(name, settings)].into_iter())))
    }
}

impl IntoDeserializer<'_, Problem> for Reader<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

struct Entries<'a> {
    reader: Reader<'a>,
    rest: std::slice::Iter<'a, Entry>,
    /// `None` for a free map, such as `env`.
    fields: Option<&'static [&'static str]>,
    current: Option<(&'a Entry, bool)>,
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Problem;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Problem> {
        let Some(entry) = self.rest.next() else { return Ok(None) };
        let field = |written: &str| self.fields?.iter().find(|name| same_name(written, name)).copied();
        let secret = entry.key.strip_suffix("_file").filter(|key| SECRET_KEYS.iter().any(|end| key.ends_with(end)));
        // In a free map only dotted keys, which are Kafka's: a worker's own `db_password_file` is its business.
        let secret = secret.and_then(|key| field(key).or((self.fields.is_none() && key.contains('.')).then_some(key)));
        let known = secret.is_some() || self.fields.is_none() || field(&entry.key).is_some();
        // `password:x` without its space is one key, and so is what follows a comma in a password. Neither is shown.
        if !known && (matches!(entry.node.value, Value::Null) || entry.key.contains([':', '=', ' '])) {
            let advice =
                "expected `key: value`, with a colon and a space; inside { }, quote a value that holds a comma";
            return Err(Problem::new(advice).at(entry.line));
        }
        self.current = Some((entry, secret.is_some()));
        let key = secret.or_else(|| field(&entry.key)).unwrap_or(&entry.key);
        seed.deserialize(key.into_deserializer()).map(Some).map_err(|problem: Problem| problem.at(entry.line))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Problem> {
        let (entry, from_file) = self.current.take().expect("serde asks for a key before its value");
        seed.deserialize(Reader { from_file, ..self.reader.of(&entry.node) })
            .map_err(|problem| problem.at(entry.line).under(&entry.key))
    }
}
