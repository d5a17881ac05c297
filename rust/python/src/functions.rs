//! The top-level functions.

use host::internal::{Attached, ask_or_discard, hooks, with_state};
use host::{Owned, Purpose, Settings, fallible};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use structhash::{DedupTable, Difference, Mismatch, Options, Term};

use crate::adapters::ADAPTERS;
use crate::export::Exporter;
use crate::handle::{Handle, require_only_fields};
use crate::read::{self, Reader};
use crate::settings::{self, Given};
use crate::snapshot::StructuralKey;

type Any<'py> = Bound<'py, PyAny>;

/// Reads one value for a function that has its own rule for tensor content.
#[inline]
fn read_one<'py>(
    x: &Any<'py>,
    given: &Given<'_, 'py>,
    skips_content: bool,
) -> PyResult<(Owned, Settings)> {
    let settings = given.resolve(x.py(), &[x])?;
    let mut reader = Reader::new(x.py(), Purpose::Question, settings);
    if skips_content {
        reader.skip_content();
    }
    Ok((reader.read(x)?, settings))
}

#[inline]
fn read_pair<'py>(
    a: &Any<'py>,
    b: &Any<'py>,
    given: &Given<'_, 'py>,
    purpose: Purpose,
) -> PyResult<(Owned, Owned, Settings)> {
    let settings = given.resolve(a.py(), &[a, b])?;
    let mut reader = Reader::new(a.py(), purpose, settings);
    Ok((reader.read(a)?, reader.read(b)?, settings))
}

fn require_content(settings: &Settings) -> PyResult<()> {
    match settings.options.skip_tensor_content {
        true => Err(PyValueError::new_err(
            "a StructuralKey made with skip_tensor_content=True has no tensor content to digest",
        )),
        false => Ok(()),
    }
}

/// Return a 64-bit hash that structurally equal values share.
///
/// By default it reads no tensor byte, only dtype and shape. It may change between releases: to
/// store a hash, use `fingerprint`.
#[pyfunction]
#[pyo3(
    signature = (x, map_free_vars=None, skip_tensor_content=true, *, ignore=None, include=None, commutative=None),
    text_signature = "(x, map_free_vars=False, skip_tensor_content=True, *, ignore=None, include=None, commutative=False)"
)]
pub fn structural_hash<'py>(
    x: &Any<'py>,
    map_free_vars: Option<bool>,
    skip_tensor_content: bool,
    ignore: Option<&Any<'py>>,
    include: Option<&Any<'py>>,
    commutative: Option<bool>,
) -> PyResult<u64> {
    let given = Given { map_free_vars, skip_tensor_content: None, ignore, include, commutative };
    let settings = given.resolve(x.py(), &[x])?;
    let mut reader = Reader::new(x.py(), Purpose::Question, settings);
    if skip_tensor_content {
        reader.skip_content();
    } else {
        require_content(&settings)?;
    }
    reader.hash(x, Options { skip_tensor_content, ..settings.options })
}

/// Declares a Python function of two values and the options, which `$answer` answers.
macro_rules! pair_function {
    ($(#[$doc:meta])* $name:ident = $answer:ident -> $output:ty) => {
        $(#[$doc])*
        #[pyfunction]
        #[pyo3(
            signature = (a, b, map_free_vars=None, skip_tensor_content=None, *, ignore=None, include=None, commutative=None),
            text_signature = "(a, b, map_free_vars=False, skip_tensor_content=False, *, ignore=None, include=None, commutative=False)"
        )]
        pub fn $name<'py>(
            a: &Any<'py>,
            b: &Any<'py>,
            map_free_vars: Option<bool>,
            skip_tensor_content: Option<bool>,
            ignore: Option<&Any<'py>>,
            include: Option<&Any<'py>>,
            commutative: Option<bool>,
        ) -> PyResult<$output> {
            $answer(a, b, &Given { map_free_vars, skip_tensor_content, ignore, include, commutative })
        }
    };
}

pair_function! {
    /// Return whether two values are the same program. No hash stands in for the comparison.
    structural_equal = are_equal -> bool
}

pair_function! {
    /// Return -1, 0 or 1 in a total order, and 0 exactly when the values are structurally equal.
    compare = order -> i8
}

pair_function! {
    /// Return a `Mismatch` that says where two values first differ, or `None` if they are equal.
    first_mismatch = mismatch -> Option<Any<'py>>
}

#[inline]
fn are_equal<'py>(a: &Any<'py>, b: &Any<'py>, given: &Given<'_, 'py>) -> PyResult<bool> {
    let settings = given.resolve(a.py(), &[a, b])?;
    if let Some(filter) = settings.filter
        && let [Some(left), Some(right)] = [a, b].map(|node| Handle::of(node.as_borrowed()))
    {
        [a, b].into_iter().try_for_each(|node| require_only_fields(node.as_borrowed()))?;
        let (left, right) = (&left.term, &right.term);
        let verdict =
            host::ask(a.py(), |arena| arena.equal_through(left, right, filter, settings.options))?;
        if let Some(verdict) = verdict {
            return Ok(verdict);
        }
    }
    let terms = Reader::new(a.py(), Purpose::Question, settings).read_for_equality([a, b])?;
    let Some([left, right]) = &terms else { return Ok(false) };
    host::ask(a.py(), |arena| arena.equal(left, right, settings.options))
}

#[inline]
fn order<'py>(a: &Any<'py>, b: &Any<'py>, given: &Given<'_, 'py>) -> PyResult<i8> {
    let (left, right, Settings { options, .. }) = read_pair(a, b, given, Purpose::Question)?;
    Ok(host::ask(a.py(), |arena| arena.compare(&left, &right, options))? as i8)
}

fn mismatch<'py>(a: &Any<'py>, b: &Any<'py>, given: &Given<'_, 'py>) -> PyResult<Option<Any<'py>>> {
    let py = a.py();
    let (left, right, settings @ Settings { options, .. }) =
        read_pair(a, b, given, Purpose::Mismatch)?;
    let discard = |found: Option<Mismatch>, arena: &mut _| {
        found.into_iter().for_each(|found| found.release(arena))
    };
    let found = ask_or_discard(py, |arena| arena.first_mismatch(&left, &right, options), discard)?;
    found.map(|found| crate::graph::explain(py, found, settings, describe)).transpose()
}

fn describe(py: Python<'_>, mismatch: Mismatch) -> PyResult<Any<'_>> {
    let Mismatch { path, left, right, difference, ancestors } =
        ADAPTERS.iter().fold(mismatch, |found, adapter| adapter.lift_mismatch(py, found));
    let ancestors: Vec<_> = ancestors.into_iter().map(|pair| pair.map(Owned::new)).collect();
    let sides = [left, right].map(Owned::new);
    let (kind, element) = match difference {
        Difference::Element(index) => {
            let element = |term: &Term| {
                let tensor = host::tensor_of(py, term)?;
                Ok((
                    tensor.element_type().name().to_owned(),
                    tensor.shape().to_vec(),
                    index,
                    tensor.element(index),
                ))
            };
            (
                "Element".into(),
                Some(sides.iter().map(|side| element(side)).collect::<PyResult<Vec<_>>>()?),
            )
        }
        other => (format!("{other:?}"), None),
    };
    let is_foreign = |term: &Owned| {
        with_state(py, |state| {
            let view = state.arena.view(term);
            matches!(state.attached(view.unfiltered()), Some(Attached::Origin(_)))
                || ADAPTERS.iter().any(|adapter| adapter.is_shown_to_restaters(py, view))
        })
    };
    let mut exporter = Exporter::new(py);
    let mut export = |term: &Owned| exporter.export(Owned::retain(py, term));
    let around = (ancestors.iter().filter(|pair| pair.iter().all(is_foreign)))
        .map(|pair| Ok((export(&pair[0])?, export(&pair[1])?)))
        .collect::<PyResult<Vec<_>>>()?;
    let [left, right] = sides.each_ref().map(export);
    let found = hooks::call(py, "make_mismatch", (path.to_string(), left?, right?, kind, element))?;
    let found =
        if around.is_empty() { found } else { hooks::call(py, "restate", (found, around))? };
    let trail: Vec<_> = ancestors.iter().chain([&sides]).map(|[a, b]| [&**a, &**b]).collect();
    ADAPTERS.iter().try_fold(found, |found, adapter| adapter.restate_mismatch(found, &trail))
}

/// Return a cryptographic digest of a value, tensor content included, for disk and cluster caches.
///
/// It is the same in every process and on every platform, and its first byte is the format version.
/// Raises `ValueError` on what has no stable identity.
#[pyfunction]
#[pyo3(
    signature = (x, map_free_vars=None, *, ignore=None, include=None, commutative=None),
    text_signature = "(x, map_free_vars=False, *, ignore=None, include=None, commutative=False)"
)]
pub fn fingerprint<'py>(
    x: &Any<'py>,
    map_free_vars: Option<bool>,
    ignore: Option<&Any<'py>>,
    include: Option<&Any<'py>>,
    commutative: Option<bool>,
) -> PyResult<Bound<'py, PyBytes>> {
    let py = x.py();
    let given = Given { map_free_vars, skip_tensor_content: None, ignore, include, commutative };
    let (term, settings) = read_one(x, &given, false)?;
    require_content(&settings)?;
    let context: Vec<u8> = match settings::python_filter(py, &settings) {
        Some(filter) => filter.call_method0("stable_bytes")?.extract()?,
        None => Vec::new(),
    };
    let (digest, classes, symbols) =
        digest_term(py, &term, settings.options.map_free_vars, &context)?;
    if classes.is_empty() && symbols.is_empty() {
        return Ok(digest);
    }
    Ok(hooks::call(py, "finish_fingerprint", (digest, classes, symbols))?.cast_into()?)
}

/// A digest, the classes whose instances it covers with their names, and the symbols that it names.
type Digested<'py> = (Bound<'py, PyBytes>, Vec<(Any<'py>, String)>, Vec<Any<'py>>);

/// Return a digest that takes classes and functions by their names, and those classes and functions.
#[pyfunction]
pub fn digest_by_names<'py>(x: &Any<'py>) -> PyResult<Digested<'py>> {
    let settings = Given::default().resolve(x.py(), &[x])?;
    let term = Reader::new(x.py(), Purpose::Question, settings).read(x)?;
    digest_term(x.py(), &term, settings.options.map_free_vars, &[])
}

fn digest_term<'py>(
    py: Python<'py>,
    term: &Term,
    map_free_vars: bool,
    context: &[u8],
) -> PyResult<Digested<'py>> {
    let (digest, names) = ask_or_discard(
        py,
        |arena| arena.fingerprint_with(term, map_free_vars, context),
        |(_, names), arena| names.symbols.into_iter().for_each(|symbol| arena.release(symbol)),
    )?;

    let symbols: Vec<Owned> = names.symbols.into_iter().map(Owned::new).collect();
    let classes: Vec<(Any<'py>, String)> = host::with_arena(py, |arena| {
        let schemas = names.schemas.iter().map(|&id| arena.schema(id));
        // SAFETY: a lineage starts with the address of the class, which `CLASSES` keeps.
        let class =
            |&token: &u64| unsafe { Bound::from_borrowed_ptr(py, token as usize as *mut _) };
        schemas
            .filter_map(|schema| Some((class(schema.lineage.first()?), schema.name.clone())))
            .collect()
    });
    let mut exporter = Exporter::new(py);
    let symbols = symbols.into_iter().map(|symbol| exporter.export(symbol));
    Ok((PyBytes::new(py, &digest), classes, symbols.collect::<PyResult<_>>()?))
}

/// Return the free variables, in the order in which `map_free_vars` pairs them.
#[pyfunction]
#[pyo3(
    signature = (x, *, ignore=None, include=None, commutative=None),
    text_signature = "(x, *, ignore=None, include=None, commutative=False)"
)]
pub fn free_vars<'py>(
    x: &Any<'py>,
    ignore: Option<&Any<'py>>,
    include: Option<&Any<'py>>,
    commutative: Option<bool>,
) -> PyResult<Vec<Any<'py>>> {
    let (term, _) = read_one(
        x,
        &Given { map_free_vars: None, skip_tensor_content: None, ignore, include, commutative },
        true,
    )?;
    let variables = ask_or_discard(
        x.py(),
        |arena| arena.free_vars(&term),
        |_, _| unreachable!("no tensor is read"),
    )?;
    let (variables, mut exporter): (Vec<_>, _) =
        (variables.into_iter().map(Owned::new).collect(), Exporter::new(x.py()));
    variables.into_iter().map(|variable| exporter.export(variable)).collect()
}

/// Return, for each item, the index of the first item that is structurally equal to it.
#[pyfunction]
#[pyo3(
    signature = (items, map_free_vars=None, skip_tensor_content=None, *, ignore=None, include=None, commutative=None),
    text_signature = "(items, map_free_vars=False, skip_tensor_content=False, *, ignore=None, include=None, commutative=False)"
)]
pub fn dedup<'py>(
    items: &Any<'py>,
    map_free_vars: Option<bool>,
    skip_tensor_content: Option<bool>,
    ignore: Option<&Any<'py>>,
    include: Option<&Any<'py>>,
    commutative: Option<bool>,
) -> PyResult<Vec<usize>> {
    let py = items.py();
    let given = Given { map_free_vars, skip_tensor_content, ignore, include, commutative };
    let is_settled = read::is_settled(items);
    let (all, mut items) = (items, items.try_iter()?.peekable());
    let first = items
        .peek()
        .and_then(|first| first.as_ref().ok())
        .filter(|first| first.is_exact_instance_of::<StructuralKey>());
    let settings = given.resolve(py, first.as_slice())?;
    let mut reader =
        Reader::new(py, if is_settled { Purpose::Question } else { Purpose::Map }, settings);
    if is_settled {
        reader.compare_only(all.try_iter()?.flatten());
    }
    let mut table = DedupTable::new(settings.options);
    let mut first_equals = || {
        let (mut indices, mut waiting) = (Vec::new(), Vec::new());
        let mut look_up = |term: Owned, reader: &Reader<'_>| {
            let index = indices.len();
            let (slot, _) = host::ask(py, |arena| table.find_or_insert(arena, &term, || index))?;
            fallible::push(&mut indices, table[slot])?;
            reader.check_signals()
        };
        for (index, item) in items.by_ref().enumerate() {
            if !is_settled {
                reader.forget();
            }
            let term = reader.read_unchecked(&item?, &|| format!("items[{index}]"))?;
            // Reading a later item may free a borrowed array, so none is compared until all are read.
            if reader.has_loans() {
                fallible::push(&mut waiting, term)?
            } else {
                look_up(term, &reader)?
            }
        }
        reader.require_loans_intact()?;
        waiting.into_iter().try_for_each(|term| look_up(term, &reader))?;
        Ok(indices)
    };
    let indices = first_equals();
    table.take_all().for_each(|(key, _)| drop(Owned::new(key)));
    indices
}
