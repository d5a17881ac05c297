//! Where the fields of an instance are. That depends on its class, and on which attributes it has.

use std::cell::{Cell, RefCell};

use hashbrown::HashMap;
use host::Object;
use host::internal::instance::{Entries, Gathered, Pointer};
use host::internal::{hooks, instance};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple, PyType};
use pyo3::{Borrowed, ffi};
use structhash::SchemaId;

use super::identifier::{Identifier, IdentifierSpec};
use crate::schemas::define_schema;

const RECENT_LAYOUTS: usize = 16;

/// Reads the instances of one class.
pub struct InstancePlan {
    /// The Python side's `InstancePlan`.
    planner: Object,
    pub has_identity: bool,
    /// Whether opening an instance costs so little that it may be done twice.
    pub is_light: bool,
    /// Whether its attributes are its fields, rather than what functions return or nothing.
    reads_state: bool,
    reads_dict: bool,
    /// Whether an ignored field keeps an instance as it is, without a snapshot.
    pub is_opaque_if_ignored: bool,
    pub identifier: Option<Identifier>,
    /// By the number of [`instance::usual_values`], which CPython keeps to 30.
    usual: [Cell<Option<&'static Layout>>; 32],
    /// The latest layouts, each with the very string objects that it was last met with.
    recent: RefCell<Vec<(Vec<Object>, &'static Layout)>>,
    all: RefCell<HashMap<Vec<String>, &'static Layout>>,
}

pub struct Layout {
    pub schema: SchemaId,
    /// Where each field is found.
    pub places: Vec<Place>,
    /// The fields that are not ignored.
    pub compared: Vec<usize>,
    pub has_getters: bool,
    /// For a named tuple, how many items it must have.
    items: Option<isize>,
    /// The positions of the leading fields that are attributes, as nearly all are.
    attributes: Vec<usize>,
    /// Stands for a slot that is not set.
    absent: Object,
}

pub enum Place {
    /// The instance's attribute at this position.
    Attribute(usize),
    /// The `__slots__` member at this offset.
    Slot(isize),
    /// This item of a tuple.
    Item(isize),
    Constant(Object),
    /// What this function returns for the instance.
    Getter(Object),
}

/// An instance with its layout. It borrows, so it is only valid until any Python code runs.
pub struct Instance {
    pub layout: &'static Layout,
    object: Pointer,
    /// The first attribute's value, and the distance from each to the next.
    values: (*const Pointer, usize),
}

impl Instance {
    /// Whether its fields are all of it: a named tuple can be made with any number of items.
    #[inline(always)]
    pub fn is_whole(&self) -> bool {
        // SAFETY: only a tuple's layout counts items.
        self.layout.items.is_none_or(|items| items == unsafe { ffi::Py_SIZE(self.object) })
    }

    /// For a getter, returns the function.
    ///
    /// # Safety
    /// The instance must be whole, and no Python code may have run since it was looked at.
    #[inline(always)]
    pub unsafe fn field(&self, field: usize) -> Object {
        // SAFETY: `Layout::new` checked each place against the type and the number of attributes.
        unsafe {
            let attribute = |position: usize| *self.values.0.add(position * self.values.1);
            // Tested apart, since a jump table is mispredicted far more often.
            if let Some(&position) = self.layout.attributes.get(field) {
                return Object::from_borrowed(attribute(position));
            }
            let value = match self.layout.places[field] {
                Place::Attribute(position) => attribute(position),
                Place::Slot(offset) => *self.object.byte_offset(offset).cast::<Pointer>(),
                Place::Item(index) => ffi::PyTuple_GET_ITEM(self.object, index),
                Place::Constant(ref value) | Place::Getter(ref value) => value.as_ptr(),
            };
            Object::from_borrowed(if value.is_null() { self.layout.absent.as_ptr() } else { value })
        }
    }
}

impl InstancePlan {
    pub fn new(planner: &Bound<'_, PyAny>) -> PyResult<Self> {
        let identifier: Option<IdentifierSpec<'_>> = planner.getattr("identifier")?.extract()?;
        Ok(Self {
            planner: planner.into(),
            has_identity: planner.getattr("has_identity")?.extract()?,
            is_light: planner.getattr("is_light")?.extract()?,
            reads_state: planner.getattr("reads_state")?.extract()?,
            reads_dict: planner.getattr("reads_dict")?.extract()?,
            is_opaque_if_ignored: planner.getattr("is_opaque_if_ignored")?.extract()?,
            identifier: identifier.map(Identifier::new).transpose()?,
            usual: Default::default(),
            recent: RefCell::default(),
            all: RefCell::default(),
        })
    }

    /// The quick way to look at an instance, once a like one has been seen.
    #[inline(always)]
    pub fn look_at_usual(&self, object: Borrowed<'_, '_, PyAny>) -> Option<Instance> {
        let values = if self.reads_dict { instance::usual_values(object)? } else { &[] };
        let layout = self.usual.get(values.len())?.get()?;
        Some(Instance { layout, object: object.as_ptr(), values: (values.as_ptr(), 1) })
    }

    /// The result may point into `gathered`.
    pub fn look_at(
        &self,
        object: Borrowed<'_, '_, PyAny>,
        gathered: &mut Gathered,
    ) -> PyResult<Instance> {
        loop {
            gathered.clear();
            let entries = if self.reads_dict { instance::entries(object, gathered)? } else { &[] };
            let has_these = |names: &[Object]| {
                names.len() == entries.len()
                    && names.iter().zip(entries).all(|(name, entry)| name.as_ptr() == entry[0])
            };
            if let Some(&(_, layout)) =
                self.recent.borrow().iter().find(|(names, _)| has_these(names))
            {
                let is_usual = !self.reads_dict || instance::usual_values(object).is_some();
                if let Some(usual) = self.usual.get(entries.len()).filter(|_| is_usual) {
                    usual.set(Some(layout));
                }
                let values = (entries.as_ptr().cast::<Pointer>().wrapping_add(1), 2);
                return Ok(Instance { layout, object: object.as_ptr(), values });
            }
            // Learning can run code that changes the instance, so it is looked at again.
            self.learn(object, entries)?;
        }
    }

    #[cold]
    fn learn(&self, object: Borrowed<'_, '_, PyAny>, entries: Entries<'_>) -> PyResult<()> {
        let py = object.py();
        // SAFETY: no code has run since the entries were found.
        let names: Vec<Object> =
            entries.iter().map(|entry| unsafe { Object::from_borrowed(entry[0]) }).collect();
        let text = |name: &Object| Ok(name.bind(py).cast::<PyString>()?.to_str()?.to_owned());
        let texts = names.iter().map(text).collect::<PyResult<Vec<String>>>()?;
        let known = self.all.borrow().get(&texts).copied();
        let layout = match known {
            Some(layout) => layout,
            None => {
                let class = object.get_type();
                let described = self.planner.bind(py).call_method1("layout", (&texts,))?;
                &*Box::leak(Box::new(Layout::new(
                    &class,
                    &described,
                    texts.len(),
                    self.reads_state,
                )?))
            }
        };
        self.all.borrow_mut().insert(texts, layout);
        let _evicted = {
            let mut recent = self.recent.borrow_mut();
            let evicted = (recent.len() == RECENT_LAYOUTS).then(|| recent.remove(0));
            recent.push((names, layout));
            evicted
        };
        Ok(())
    }
}

impl Layout {
    fn new(
        class: &Bound<'_, PyType>,
        described: &Bound<'_, PyAny>,
        attributes: usize,
        reads_state: bool,
    ) -> PyResult<Self> {
        let py = class.py();
        let (named, spec, places): (_, _, Vec<_>) = described.extract()?;
        let schema = define_schema(&named, &spec)?;
        let items = places.iter().filter(|(how, _): &&(String, _)| how == "item").count();
        let place = |(how, detail): &(String, Bound<'_, PyAny>)| match how.as_str() {
            "attribute" if detail.extract::<usize>()? < attributes => {
                Ok(Place::Attribute(detail.extract()?))
            }
            "item" if class.is_subclass_of::<PyTuple>()? && detail.extract::<usize>()? < items => {
                Ok(Place::Item(detail.extract()?))
            }
            "slot" => Ok(Place::Slot(instance::slot_offset(class, detail)?)),
            "constant" => Ok(Place::Constant(detail.into())),
            "getter" => Ok(Place::Getter(detail.into())),
            _ => Err(PyTypeError::new_err(format!("unknown place {how:?}"))),
        };
        let places = places.iter().map(place).collect::<PyResult<Vec<_>>>()?;
        let fields = host::with_arena(py, |arena| arena.schema(schema).fields.clone());
        Ok(Self {
            schema,
            items: (class.is_subclass_of::<PyTuple>()? && reads_state).then_some(items as isize),
            compared: (0..places.len()).filter(|&field| !fields[field].ignored).collect(),
            has_getters: places.iter().any(|place| matches!(place, Place::Getter(_))),
            attributes: places
                .iter()
                .map_while(|place| if let Place::Attribute(at) = place { Some(*at) } else { None })
                .collect(),
            absent: (&hooks::get(py, "ABSENT")?).into(),
            places,
        })
    }
}
