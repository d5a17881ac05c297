//! Reads TVM's objects into the arena, through tvm-ffi's C ABI and reflection.

mod abi;
mod access_paths;
mod chains;
mod convert;
mod early_keys;
mod functions;
mod in_step;
mod leaves;
mod library;
mod maps;
mod pack;
mod paths;
mod pending;
mod plan;
mod schemas;
mod source;
mod words;

use std::cell::Cell;

use hashbrown::HashMap;
use host::{Adapter, Claim, GilCell, NativeValue, Purpose, ReadError, RootReader, Settings};
use pyo3::prelude::*;
use structhash::{Failure, FilterId, Identity, Importer, Mismatch, Options, Path, Term};

use in_step::Matches;
use library::{Held, Library};
use pack::Packer;
use pending::PendingValue;
use plan::{Kind, RecordPlan, Region};
use schemas::Schemas;
use source::{Buffers, Graph, Stop};

/// Plugs tvm-ffi's objects into structhash.
pub struct TvmAdapter;

impl Adapter for TvmAdapter {
    fn claim(&self, how: &str, _: &Bound<'_, PyAny>) -> PyResult<Option<Claim>> {
        Ok((how == "tvm").then_some(Claim { reads_differently_alone: true, keeps_pointers: false }))
    }

    fn reader<'py>(&self, _: Python<'py>) -> RootReader<'py> {
        let mut free = Free::new();
        Box::new(move |root| match root.is_closed && root.settings.filter.is_none() {
            true => read_sealed(root.object, root.settings.options, &mut free),
            false => read(root.object, root.is_whole_value, root.purpose, root.settings),
        })
    }

    fn add_to_module(&self, module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add_class::<functions::TvmKey>()?;
        module.add_function(wrap_pyfunction!(functions::tvm_equal, module)?)?;
        module.add_function(wrap_pyfunction!(functions::tvm_hash, module)?)?;
        module.add_function(wrap_pyfunction!(functions::tvm_mismatch, module)?)?;
        module.add_function(wrap_pyfunction!(paths::tvm_extent, module)?)
    }

    fn are_equal(
        &self,
        [a, b]: [&Bound<'_, PyAny>; 2],
        settings: Settings,
    ) -> PyResult<Option<bool>> {
        settings.filter.is_none().then(|| functions::are_equal(a, b, settings.options)).transpose()
    }

    unsafe fn native_to_python<'py>(
        &self,
        py: Python<'py>,
        value: NativeValue,
    ) -> PyResult<Bound<'py, PyAny>> {
        // SAFETY: the caller promises that the node still holds its reference.
        unsafe { Held::new(value.into()) }.into_python(py)
    }

    unsafe fn release_native(&self, value: NativeValue) {
        drop(Held(value.into()));
    }

    fn lift_mismatch(&self, py: Python<'_>, found: Mismatch) -> Mismatch {
        paths::plain_mismatch(py, found)
    }
}

/// Keeps in use the addresses that a sealed term holds.
type Free = smallvec::SmallVec<Held, 2>;

/// What lies around a TVM value, which decides how much its variables must tell of themselves.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Context {
    /// Nothing, and the options are known: a free variable is its address, unless it is mapped.
    Sealed,
    /// Nothing, but the core is to treat its free variables as it treats any.
    Alone,
    /// A Python value, whose other TVM objects may share its variables and dag nodes. `lone` is the
    /// value's own address.
    Nested { lone: u64 },
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tensors {
    /// Only their dtypes and shapes are read.
    Unread,
    Borrowed,
    Copied,
}

#[derive(Clone, Copy)]
struct Reading {
    context: Context,
    /// The region that the root is in.
    region: Region,
    tensors: Tensors,
    filter: Option<FilterId>,
    /// Whether any part may be shown.
    is_shown: bool,
    /// Whether a filter may be applied later.
    marks_unread: bool,
}

impl Reading {
    /// For the functions with TVM's signatures.
    #[inline]
    fn sealed(map_free_vars: bool, skip_tensor_content: bool) -> Self {
        Self {
            context: Context::Sealed,
            region: if map_free_vars { Region::Pattern } else { Region::Use },
            tensors: if skip_tensor_content { Tensors::Unread } else { Tensors::Borrowed },
            filter: None,
            is_shown: false,
            marks_unread: false,
        }
    }
}

/// Buffers that one read leaves for the next, to save allocations. They are taken while in use, so
/// a hook that starts a read of its own gets fresh ones.
#[derive(Default)]
struct Spare {
    importer: Importer<PendingValue>,
    packer: Packer,
    matches: Matches,
    buffers: [Buffers; 2],
}

static SPARE: GilCell<Cell<Option<Box<Spare>>>> = GilCell::new(Cell::new(None));

/// Clearing costs as much as a table is large, which the next value may not be.
#[inline]
fn clear_table<T>(table: &mut HashMap<u64, T>) {
    if table.capacity() > 64 * (table.len() + 16) {
        *table = HashMap::new();
    }
    table.clear();
}

/// The caller sweeps the state afterwards, and keeps `free` for as long as the term.
fn import(
    py: Python<'_>,
    root: &Held,
    reading: Reading,
    free: &mut Free,
) -> Result<Term, ReadError> {
    let (schemas, mut spare) = (Schemas::get(py)?, SPARE.get(py).take().unwrap_or_default());
    let Spare { importer, packer, buffers: [buffers, _], .. } = &mut *spare;
    let mut graph = Graph { py, schemas, reading, is_careful: false, buffers, free };
    let root = PendingValue::new(root.0, reading.region);
    let packs = reading.context == Context::Sealed && !reading.is_shown;
    let result = loop {
        let result = if packs {
            packer.pack(&mut graph, root).map_err(|error| Failure { error, path: Path::default() })
        } else {
            let imported = importer.import(&mut graph, root);
            importer.clear(&mut graph);
            imported
        };
        graph.buffers.clear();
        match result {
            Ok(term) => break Ok(term),
            Err(Failure { error: Stop::Careless, .. }) => graph.is_careful = true,
            Err(Failure { error: Stop::Failed(error), mut path }) => {
                // Only the importer keeps track of where it is. It will meet the same error.
                if packs {
                    match importer.import(&mut graph, root) {
                        Ok(term) => host::with_arena(py, |arena| arena.release(term)),
                        Err(failure) => path = failure.path,
                    }
                    importer.clear(&mut graph);
                    graph.buffers.clear();
                }
                let path = paths::without_bookkeeping(path);
                break Err(ReadError::Inside(Box::new(Failure { error: *error, path })));
            }
        }
    };
    SPARE.get(py).set(Some(spare));
    result
}

/// Reads a TVM object that is compared only with others that are read so.
fn read_sealed(
    object: &Bound<'_, PyAny>,
    options: Options,
    free: &mut Free,
) -> Result<Term, ReadError> {
    let root = Library::get(object.py())?.convert(object)?;
    let reading = Reading::sealed(options.map_free_vars, options.skip_tensor_content);
    import(object.py(), &root, reading, free)
}

/// Reads a TVM object for the top-level functions. `is_root` says that it is the whole value.
fn read(
    object: &Bound<'_, PyAny>,
    is_root: bool,
    purpose: Purpose,
    settings: Settings,
) -> Result<Term, ReadError> {
    let py = object.py();
    let root = Library::get(py)?.convert(object)?;
    let is_alone = is_root && purpose != Purpose::Node;
    let is_kept = !matches!(purpose, Purpose::Question | Purpose::Mismatch);
    let reading = Reading {
        context: if is_alone { Context::Alone } else { Context::Nested { lone: root.0.bits } },
        tensors: if is_kept { Tensors::Copied } else { Tensors::Borrowed },
        filter: settings.filter,
        is_shown: !matches!(purpose, Purpose::Question | Purpose::Map),
        marks_unread: purpose == Purpose::Node,
        ..Reading::sealed(false, false)
    };
    let term = import(py, &root, reading, &mut Free::new())?;
    if is_alone || RecordPlan::known(py, root.0).is_none_or(|plan| plan.kind != Kind::Var) {
        return Ok(term);
    }
    let (schema, identity) = (Schemas::get(py)?.lone, Identity::External(root.0.bits));
    let variable = host::with_arena(py, |arena| arena.build(schema, identity, [term]))?;
    root.attach_to(py, &variable);
    Ok(variable)
}
