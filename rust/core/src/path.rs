//! The way from a root to a value inside it, for messages.

use std::fmt;

use crate::store::{Id, Store};
use crate::{Form, SchemaId, Value, View};

/// One step from a value to a part of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PathStep {
    /// To a record's field.
    Field(String),
    /// To the item that was given at this position.
    Item(usize),
    /// To the key of a map's entry that was given at this position.
    Key(usize),
    /// To the value of a map's entry that was given at this position. `key` shows the entry's key
    /// if that is a string or a small integer.
    #[expect(missing_docs)]
    Entry { position: usize, key: Option<String> },
}

/// Displays as in `.body[2].attrs["axis"]`. The root's path is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Path(pub Vec<PathStep>);

impl PathStep {
    /// The step to the child that was given at `position`.
    pub(crate) fn new(store: &Store, schema: SchemaId, position: usize, key: Option<Id>) -> Self {
        let schema = &store.schemas[schema];
        match schema.form {
            Form::Record => Self::Field(schema.declared.fields[position].name.clone()),
            Form::Map | Form::OrderedMap if position.is_multiple_of(2) => Self::Key(position / 2),
            Form::Map | Form::OrderedMap => {
                let key = key.and_then(|key| match View::new(store, key).value() {
                    Value::Str(text) => Some(format!("{:?}", String::from_utf8_lossy(text))),
                    Value::Int(number) => Some(number.to_string()),
                    _ => None,
                });
                Self::Entry { position: position / 2, key }
            }
            _ => Self::Item(position),
        }
    }
}

impl fmt::Display for PathStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Field(name) => write!(f, ".{name}"),
            Self::Item(position) => write!(f, "[{position}]"),
            Self::Key(position) => write!(f, ".keys()[{position}]"),
            Self::Entry { key: Some(key), .. } => write!(f, "[{key}]"),
            Self::Entry { position, key: None } => write!(f, ".values()[{position}]"),
        }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|step| step.fmt(f))
    }
}
