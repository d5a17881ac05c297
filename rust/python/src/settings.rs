//! The options of one call, map or key.

use hashbrown::HashMap;
use host::internal::hooks;
use host::{Global, Object, Settings};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyFrozenSet, PyList, PySet, PyString, PyTuple};
use structhash::{FieldFilter, FieldName, FilterId, Options};

use crate::snapshot::StructuralKey;

/// What the user wrote for each filter.
static FILTERS: Global<HashMap<FilterId, Object>> = Global::new();

/// The options as a caller gave them.
#[derive(Default)]
pub struct Given<'a, 'py> {
    pub map_free_vars: Option<bool>,
    pub skip_tensor_content: Option<bool>,
    pub ignore: Option<&'a Bound<'py, PyAny>>,
    pub include: Option<&'a Bound<'py, PyAny>>,
    pub commutative: Option<bool>,
}

impl<'py> Given<'_, 'py> {
    /// What was not given comes from the first key among `values`, or else is the default. The
    /// reader refuses any key that then disagrees.
    #[inline]
    pub fn resolve(&self, py: Python<'py>, values: &[&Bound<'py, PyAny>]) -> PyResult<Settings> {
        let key = values.iter().find_map(|value| value.cast_exact::<StructuralKey>().ok());
        let inherited = key.map_or_else(Settings::default, |key| key.get().settings);
        let Settings { options, filter } = inherited;
        let may_change_filter = self.ignore.is_some()
            || self.include.is_some()
            || self.commutative.is_some_and(|commutative| commutative || filter.is_some());
        Ok(Settings {
            options: Options {
                map_free_vars: self.map_free_vars.unwrap_or(options.map_free_vars),
                skip_tensor_content: self
                    .skip_tensor_content
                    .unwrap_or(options.skip_tensor_content),
            },
            filter: if may_change_filter { self.filter(py, &inherited)? } else { filter },
        })
    }

    /// A filter that was accepted before needs no checking, and so no Python code.
    fn known_filter(&self, py: Python<'py>) -> Option<FilterId> {
        let filter = FieldFilter {
            ignore: self.ignore.map_or(Some(Vec::new()), plain_selectors)?,
            include: self.include.map_or(Some(Vec::new()), plain_selectors)?,
            commutative: self.commutative == Some(true),
        };
        host::with_arena(py, |arena| arena.find_filter(filter))
    }

    fn filter(&self, py: Python<'py>, inherited: &Settings) -> PyResult<Option<FilterId>> {
        if inherited.filter.is_none()
            && let known @ Some(_) = self.known_filter(py)
        {
            return Ok(known);
        }
        let given = (self.ignore, self.include, self.commutative, python_filter(py, inherited));
        let parsed = hooks::call(py, "parse_filter", given)?;
        let names = |list: &str| -> PyResult<Vec<FieldName>> {
            let fields: Vec<(Option<Bound<'_, PyAny>>, String)> =
                parsed.getattr(list)?.extract()?;
            let token = |class: Bound<'_, PyAny>| class.as_ptr().addr() as u64;
            Ok(fields
                .into_iter()
                .map(|(class, name)| FieldName { owner: class.map(token), name })
                .collect())
        };
        let filter = FieldFilter {
            ignore: names("ignore")?,
            include: names("include")?,
            commutative: parsed.getattr("commutative")?.extract()?,
        };
        Ok((filter != FieldFilter::default()).then(|| {
            let id = host::with_arena(py, |arena| arena.define_filter(filter));
            FILTERS.with(py, |filters| _ = filters.entry(id).or_insert_with(|| (&parsed).into()));
            id
        }))
    }
}

/// `None` unless it is a built-in collection, which can be read again, of names and pairs.
fn plain_selectors(fields: &Bound<'_, PyAny>) -> Option<Vec<FieldName>> {
    let is_plain = fields.is_exact_instance_of::<PySet>()
        || fields.is_exact_instance_of::<PyFrozenSet>()
        || fields.is_exact_instance_of::<PyTuple>()
        || fields.is_exact_instance_of::<PyList>();
    let selector = |field: PyResult<Bound<'_, PyAny>>| {
        let field = field.ok()?;
        let (owner, name) = match field.cast_exact::<PyTuple>().map(|pair| pair.as_slice()) {
            Ok([owner, name]) => (Some(owner.as_ptr().addr() as u64), name),
            _ => (None, &field),
        };
        Some(FieldName { owner, name: name.cast_exact::<PyString>().ok()?.to_str().ok()?.into() })
    };
    is_plain.then(|| fields.try_iter().ok()?.map(selector).collect())?
}

/// The Python side's `Filter`, or `None`.
pub fn python_filter<'py>(py: Python<'py>, settings: &Settings) -> Option<Bound<'py, PyAny>> {
    let filter = settings.filter?;
    Some(FILTERS.with(py, |filters| filters[&filter].bind(py).to_owned()))
}

/// The keyword arguments that give these settings.
pub fn keywords<'py>(py: Python<'py>, settings: &Settings) -> PyResult<Bound<'py, PyAny>> {
    let Options { map_free_vars, skip_tensor_content } = settings.options;
    hooks::call(py, "keywords", (map_free_vars, skip_tensor_content, python_filter(py, settings)))
}

/// Refuses a key that was made under other settings than the call's.
pub fn require_same(py: Python<'_>, call: &Settings, key: &Settings) -> PyResult<()> {
    if call == key {
        return Ok(());
    }
    let (ours, theirs) = (keywords(py, call)?, keywords(py, key)?);
    Err(PyValueError::new_err(format!(
        "a StructuralKey made with the options {theirs} cannot be used with the options {ours}"
    )))
}
