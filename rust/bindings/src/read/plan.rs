//! How to read each type. `structhash._plans` decides; this keeps the decisions.

use std::num::NonZero;

use hashbrown::HashMap;
use pyo3::exceptions::PyTypeError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyType;
use structhash::{Commutes, Field, Kind, Role, Schema, SchemaId};

use super::layout::InstancePlan;
use crate::errors::from_core;
use crate::key::StructuralKey;
use crate::object::Object;
use crate::{handle, hooks, state};

pub enum Plan {
    Scalar,
    Handle,
    Key,
    Tuple,
    List,
    Dict,
    /// A collection whose children this function gives.
    Listed(SchemaId, Object),
    Array,
    Tvm,
    /// Compared by identity, and named by this function.
    Symbol(Object),
    /// Stands for whatever this function returns.
    Translated(Object),
    /// Likewise, and the function is told whether tensor content will be read.
    Deferred(Object),
    Instance(Box<InstancePlan>),
    Mlir(&'static crate::mlir::Package),
}

type RecentPlan = (NonZero<usize>, &'static Plan);

/// Plans are never freed, so that a read in progress survives a call of `register`.
#[derive(Default)]
pub struct Plans {
    all: HashMap<usize, (&'static Plan, &'static Object)>,
    /// The types last looked up, by a few bits of their addresses.
    recent: [[Option<RecentPlan>; 16]; 16],
}

impl Plans {
    #[inline(always)]
    pub fn get(&mut self, class: *mut ffi::PyTypeObject) -> Option<&'static Plan> {
        let address = NonZero::new(class.addr())?;
        let slot = (address.get() as u32).wrapping_mul(0x9e37_79b9) >> 24;
        let recent = &mut self.recent.as_flattened_mut()[slot as usize];
        if recent.is_none_or(|(known, _)| known != address) {
            *recent = Some((address, self.all.get(&address.get())?.0));
        }
        recent.map(|(_, plan)| plan)
    }
}

/// Makes the next read of `owner` or a subclass decide afresh.
#[pyfunction]
pub fn forget_plans(owner: &Bound<'_, PyType>) {
    // SAFETY: a planned type is kept alive, and the check runs no Python code.
    let is_affected = |planned: &Object| unsafe {
        ffi::PyType_IsSubtype(planned.as_ptr().cast(), owner.as_type_ptr()) != 0
    };
    state::with(owner.py(), |state| {
        state.cache.plans.all.retain(|_, (_, planned)| !is_affected(planned));
        state.cache.plans.recent = Default::default();
    });
}

impl Plan {
    #[cold]
    pub fn make(class: &Bound<'_, PyType>) -> PyResult<&'static Self> {
        let py = class.py();
        let plan = if handle::is_handle_type(py, class.as_type_ptr()) {
            Self::Handle
        } else if class.is(py.get_type::<StructuralKey>()) {
            Self::Key
        } else {
            let (how, detail): (String, Bound<'_, PyAny>) =
                hooks::call(py, "plan_for", (class,))?.extract()?;
            match how.as_str() {
                "scalar" => Self::Scalar,
                "tuple" => Self::Tuple,
                "list" => Self::List,
                "dict" => Self::Dict,
                "ordered mapping" => Self::Listed(SchemaId::ORDERED_DICT, (&detail).into()),
                "set" => Self::Listed(SchemaId::SET, (&detail).into()),
                "frozenset" => Self::Listed(SchemaId::FROZEN_SET, (&detail).into()),
                "array" => Self::Array,
                "tvm" => Self::Tvm,
                "symbol" => Self::Symbol((&detail).into()),
                "translated" => Self::Translated((&detail).into()),
                "deferred" => Self::Deferred((&detail).into()),
                "instance" => Self::Instance(Box::new(InstancePlan::new(&detail)?)),
                "mlir" => Self::Mlir(crate::mlir::Package::of(&detail)?),
                _ => return Err(PyTypeError::new_err(format!("unknown plan {how:?}"))),
            }
        };
        let entry = (&*Box::leak(Box::new(plan)), &*Box::leak(Box::new(Object::from(class))));
        state::with(py, |state| state.cache.plans.all.insert(class.as_ptr().addr(), entry));
        Ok(entry.0)
    }

    #[inline(always)]
    pub fn has_identity(&self) -> bool {
        matches!(self, Self::Instance(plan) if plan.has_identity)
    }
}

/// The Python side's `SchemaSpec`.
#[derive(FromPyObject)]
struct SchemaSpec {
    name: String,
    kind: String,
    scope: bool,
    fields: Vec<FieldSpec>,
}

#[derive(FromPyObject)]
struct FieldSpec {
    name: String,
    ignore: bool,
    binds: Option<Vec<String>>,
    defines: Option<String>,
    commutative: bool,
    commutative_if: Option<String>,
}

pub fn define_schema(class: &Bound<'_, PyType>, spec: &Bound<'_, PyAny>) -> PyResult<SchemaId> {
    let SchemaSpec { name, kind, scope, fields } = spec.extract()?;
    let kind = match kind.as_str() {
        "var" => Kind::Var,
        "dag" => Kind::Dag,
        "singleton" => Kind::Singleton,
        _ => Kind::Tree,
    };
    let fields = fields.into_iter().map(|spec| {
        let FieldSpec { name, ignore, binds, defines, commutative, commutative_if } = spec;
        let role = match (binds, defines.as_deref()) {
            (Some(targets), _) => Role::Binds(targets),
            (None, Some("outer")) => Role::DefinesOuter,
            (None, Some("pattern")) => Role::Pattern,
            (None, Some(_)) => Role::Defines,
            (None, None) => Role::Plain,
        };
        let always = if commutative { Commutes::Always } else { Commutes::Never };
        Field { name, role, ignored: ignore, commutes: commutative_if.map_or(always, Commutes::If) }
    });
    let lineage = class.mro().iter().map(|base| base.as_ptr().addr() as u64).collect();
    let schema = Schema { kind, scope, lineage, ..Schema::record(name, fields) };
    state::with(class.py(), |state| {
        let id = state.arena.define(schema).map_err(from_core)?;
        state.remember_class(id, class);
        Ok(id)
    })
}
