//! The schemas of TVM's containers and leaves, and of what the translation adds.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use structhash::{Field, Form, Kind, Schema, SchemaId};

use super::plan::{IDENTITY, NAME};

/// The one field of [`Schemas::lone`].
pub const LONE: &str = "<variable>";

pub struct Schemas {
    pub array: SchemaId,
    pub list: SchemaId,
    pub map: SchemaId,
    pub dict: SchemaId,
    /// These five are sequences of numbers, which a path does not enter.
    pub shape: SchemaId,
    pub dtype: SchemaId,
    pub device: SchemaId,
    pub pointer: SchemaId,
    pub packed_tensor: SchemaId,
    /// A free variable, as the core knows variables.
    pub free: SchemaId,
    /// The same for a variable that stands alone in a Python value, where a role may bind it.
    pub lone: SchemaId,
    /// Ties a variable or dag node to its occurrences in the other TVM objects of a Python value.
    pub tie: SchemaId,
    /// A map's key that is read by its address, with its tie.
    pub tied_key: SchemaId,
}

static SCHEMAS: PyOnceLock<Schemas> = PyOnceLock::new();

impl Schemas {
    /// `None` if no TVM value has been read.
    pub fn if_defined(py: Python<'_>) -> Option<&'static Self> {
        SCHEMAS.get(py)
    }

    #[inline]
    pub fn get(py: Python<'_>) -> PyResult<&'static Self> {
        SCHEMAS.get_or_try_init(py, || Self::define(py).map_err(host::from_core))
    }

    fn define(py: Python<'_>) -> structhash::Result<Self> {
        let define = |schema| host::with_arena(py, |arena| arena.define(schema));
        let sequence = |name| define(Schema::collection(name, Form::Sequence));
        let record = |name, fields: &[&str], kind| {
            define(Schema::record(name, fields.iter().copied().map(Field::new)).kind(kind))
        };
        Ok(Self {
            array: sequence("tvm:ffi.Array")?,
            list: sequence("tvm:ffi.List")?,
            map: define(Schema::collection("tvm:ffi.Map", Form::OrderedMap))?,
            dict: define(Schema::collection("tvm:ffi.Dict", Form::OrderedMap))?,
            shape: sequence("tvm:ffi.Shape")?,
            dtype: sequence("tvm:DataType")?,
            device: sequence("tvm:Device")?,
            pointer: sequence("tvm:void*")?,
            packed_tensor: sequence("tvm:ffi.Tensor")?,
            free: record("TVM", &[], Kind::Var)?,
            lone: record("TVM", &[LONE], Kind::Var)?,
            tie: record("TVM tie", &[], Kind::Dag)?,
            tied_key: record("TVM key", &[NAME, IDENTITY], Kind::Tree)?,
        })
    }

    pub fn is_leaf(&self, schema: SchemaId) -> bool {
        [self.shape, self.dtype, self.device, self.pointer, self.packed_tensor].contains(&schema)
    }
}
