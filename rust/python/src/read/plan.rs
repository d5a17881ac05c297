//! How to read each type. `structhash._plans` decides; this keeps the decisions.

use std::cell::Cell;
use std::num::NonZero;

use hashbrown::HashMap;
use host::internal::hooks;
use host::{Claim, GilCell, Global, Object};
use pyo3::exceptions::{PyException, PyTypeError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyType;
use structhash::SchemaId;

use super::layout::InstancePlan;
use crate::adapters::ADAPTERS;
use crate::handle;
use crate::snapshot::StructuralKey;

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
    /// Compared by identity, and named by this function.
    Symbol(Object),
    /// Stands for whatever this function returns.
    Translated(Object),
    /// Depends on the instance. This function gives one of a few plans, each always one object.
    Chosen(Object),
    /// A value of `structhash.graph`, whose listing this function gives.
    Graph(Object),
    Instance(Box<InstancePlan>),
    Adapter(Box<AdapterPlan>),
}

/// The plan of a type that an adapter has claimed.
pub struct AdapterPlan {
    /// The adapter's place in [`ADAPTERS`].
    pub adapter: usize,
    pub claim: Claim,
    pub detail: Object,
}

/// Plans are never freed, so that a read in progress survives a call of `register`.
#[derive(Default)]
struct Plans {
    all: HashMap<usize, (&'static Plan, &'static Object)>,
    /// The types that were refused in an ignored field, where there is no need to say why.
    refused: HashMap<usize, Object>,
    /// By the address of what a [`Plan::Chosen`] gave, which the entry keeps in use.
    chosen: HashMap<usize, (&'static Plan, Object)>,
    /// The types whose instances a snapshot has read as tensors, since a tensor does not
    /// record the type that it came from.
    kept_as_tensors: HashMap<usize, Object>,
}

static PLANS: Global<Plans> = Global::new();

type RecentPlan = Option<(NonZero<usize>, &'static Plan)>;

/// The types last looked up, by a few bits of their addresses.
static RECENT: GilCell<[Cell<RecentPlan>; 256]> = GilCell::new([const { Cell::new(None) }; 256]);

/// Tells [`has_snapshots`] that an instance of `class` is kept as a tensor.
pub fn note_kept_as_tensor(class: &Bound<'_, PyType>) {
    PLANS.with(class.py(), |plans| {
        plans.kept_as_tensors.entry(class.as_ptr().addr()).or_insert_with(|| class.into());
    });
}

/// Makes the next read of `owner` or a subclass decide afresh.
#[pyfunction]
pub fn forget_plans(owner: &Bound<'_, PyType>) {
    // SAFETY: a planned type is kept alive, and the check runs no Python code.
    let is_affected = |planned: &Object| unsafe {
        ffi::PyType_IsSubtype(planned.as_ptr().cast(), owner.as_type_ptr()) != 0
    };
    RECENT.get(owner.py()).iter().for_each(|recent| recent.set(None));
    let _refused = PLANS.with(owner.py(), |plans| {
        plans.all.retain(|_, (_, planned)| !is_affected(planned));
        std::mem::take(&mut plans.refused)
    });
}

/// Return whether a live node, key or map may hold an instance of `owner` as it has been read so far.
///
/// `read_as` is the class that such an instance goes by: `owner` itself, or its adapter.
#[pyfunction]
pub fn has_snapshots(owner: &Bound<'_, PyType>, read_as: &Bound<'_, PyType>) -> bool {
    // SAFETY: as in `forget_plans`.
    let is_affected = |planned: &Object| unsafe {
        ffi::PyType_IsSubtype(planned.as_ptr().cast(), owner.as_type_ptr()) != 0
    };
    let token = read_as.as_ptr().addr() as u64;
    let (is_tensor, is_planned) =
        PLANS.with(owner.py(), |Plans { all, kept_as_tensors, .. }| {
            (
                kept_as_tensors.values().any(is_affected),
                all.values().any(|(_, planned)| is_affected(planned)),
            )
        });
    host::with_arena(owner.py(), |arena| {
        is_tensor && arena.usage().tensors > 0
            || is_planned && arena.holds_any(|schema| schema.lineage.contains(&token))
    })
}

impl Plan {
    /// The plan of a type, if it has been made.
    #[inline(always)]
    pub fn known(py: Python<'_>, class: *mut ffi::PyTypeObject) -> Option<&'static Self> {
        let address = NonZero::new(class.addr())?;
        let slot = (address.get() as u32).wrapping_mul(0x9e37_79b9) >> 24;
        let recent = &RECENT.get(py)[slot as usize];
        if recent.get().is_none_or(|(known, _)| known != address) {
            let plan = PLANS.with(py, |plans| Some(plans.all.get(&address.get())?.0))?;
            recent.set(Some((address, plan)));
        }
        recent.get().map(|(_, plan)| plan)
    }

    #[cold]
    pub fn of(class: &Bound<'_, PyType>) -> PyResult<&'static Self> {
        let known = Self::known(class.py(), class.as_type_ptr());
        known.map_or_else(|| Self::make(class), Ok)
    }

    #[cold]
    pub fn make(class: &Bound<'_, PyType>) -> PyResult<&'static Self> {
        let py = class.py();
        let plan = if handle::is_handle_type(py, class.as_type_ptr()) {
            Self::Handle
        } else if class.is(py.get_type::<StructuralKey>()) {
            Self::Key
        } else {
            Self::described(&hooks::call(py, "plan_for", (class,))?)?
        };
        let entry = (&*Box::leak(Box::new(plan)), &*Box::leak(Box::new(Object::from(class))));
        PLANS.with(py, |plans| plans.all.insert(class.as_ptr().addr(), entry));
        Ok(entry.0)
    }

    fn described(description: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (how, detail): (String, Bound<'_, PyAny>) = description.extract()?;
        Ok(match how.as_str() {
            "scalar" => Self::Scalar,
            "tuple" => Self::Tuple,
            "list" => Self::List,
            "dict" => Self::Dict,
            "ordered mapping" => Self::Listed(SchemaId::ORDERED_DICT, (&detail).into()),
            "set" => Self::Listed(SchemaId::SET, (&detail).into()),
            "frozenset" => Self::Listed(SchemaId::FROZEN_SET, (&detail).into()),
            "array" => Self::Array,
            "symbol" => Self::Symbol((&detail).into()),
            "translated" => Self::Translated((&detail).into()),
            "chosen" => Self::Chosen((&detail).into()),
            "graph" => Self::Graph((&detail).into()),
            "listing" => Self::Listed(crate::graph::listing_schema(detail.py())?, (&detail).into()),
            "instance" => Self::Instance(Box::new(InstancePlan::new(&detail)?)),
            _ => Self::claimed(&how, &detail)?,
        })
    }

    fn claimed(how: &str, detail: &Bound<'_, PyAny>) -> PyResult<Self> {
        for (index, adapter) in ADAPTERS.iter().enumerate() {
            if let Some(claim) = adapter.claim(how, detail)? {
                let plan = AdapterPlan { adapter: index, claim, detail: detail.into() };
                return Ok(Self::Adapter(Box::new(plan)));
            }
        }
        Err(PyTypeError::new_err(format!("unknown plan {how:?}")))
    }

    pub fn as_adapter(&self) -> Option<&AdapterPlan> {
        if let Self::Adapter(plan) = self { Some(plan) } else { None }
    }

    /// The plan that the function of a [`Plan::Chosen`] gives for an instance.
    #[inline(never)]
    pub fn choose(chooser: &Object, instance: &Bound<'_, PyAny>) -> PyResult<&'static Self> {
        let (py, description) = (instance.py(), chooser.bind(instance.py()).call1((instance,))?);
        let address = description.as_ptr().addr();
        if let Some(plan) = PLANS.with(py, |plans| Some(plans.chosen.get(&address)?.0)) {
            return Ok(plan);
        }
        let plan = &*Box::leak(Box::new(Self::described(&description)?));
        let entry = (plan, (&description).into());
        drop(PLANS.with(py, |plans| plans.chosen.insert(address, entry)));
        Ok(plan)
    }

    /// Like [`Plan::make`], but `None` for a type that cannot be read.
    pub fn make_if_readable(class: &Bound<'_, PyType>) -> PyResult<Option<&'static Self>> {
        let (py, address) = (class.py(), class.as_ptr().addr());
        if PLANS.with(py, |plans| plans.refused.contains_key(&address)) {
            return Ok(None);
        }
        match Self::make(class) {
            Err(error) if error.is_instance_of::<PyTypeError>(py) => {
                drop(PLANS.with(py, |plans| plans.refused.insert(address, class.into())));
                Ok(None)
            }
            Err(error) if error.is_instance_of::<PyException>(py) => Ok(None),
            made => made.map(Some),
        }
    }

    /// See [`Source::is_light`](structhash::Source::is_light).
    #[inline(always)]
    pub fn is_light(&self) -> bool {
        match self {
            Self::Instance(plan) => plan.is_light,
            _ => matches!(self, Self::Tuple | Self::List | Self::Dict),
        }
    }

    #[inline(always)]
    pub fn has_identity(&self) -> bool {
        matches!(self, Self::Instance(plan) if plan.has_identity)
    }
}
