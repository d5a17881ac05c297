//! The extension module `structhash._core`: Python's objects in, the core's answers out.

mod adapters;
mod allocator;
mod assemble;
mod collector;
mod export;
mod field;
mod functions;
mod graph;
mod handle;
mod identity;
mod key;
mod mapped_file;
mod maps;
mod node;
mod passes;
mod pickle;
mod read;
mod schemas;
mod settings;
mod snapshot;
mod tensor;
mod translation;

use pyo3::prelude::*;

// The GIL is what guards the arena.
#[pymodule(gil_used = true)]
mod _core {
    use super::*;

    #[pymodule_export]
    use collector::usage;
    #[pymodule_export]
    use field::FieldReader;
    #[pymodule_export]
    use functions::{
        compare, dedup, digest_by_names, fingerprint, first_mismatch, free_vars, structural_equal,
        structural_hash,
    };
    #[pymodule_export]
    use graph::topological_order;
    #[pymodule_export]
    use host::internal::instance::instance_dict;
    #[pymodule_export]
    use identity::Identity;
    #[pymodule_export]
    use mapped_file::map_file;
    #[pymodule_export]
    use maps::{MapTable, SetTable, Table};
    #[pymodule_export]
    use node::{define_node, replace};
    #[pymodule_export]
    use passes::{Merges, Program, partition, share};
    #[pymodule_export]
    use pickle::{flatten, unflatten};
    #[pymodule_export]
    use read::{forget_plans, has_snapshots};
    #[pymodule_export]
    use snapshot::StructuralKey;
    #[pymodule_export]
    use tensor::{make_tensor, tensor_elements, tensor_type};
    #[pymodule_export]
    use translation::translated_fields;

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        allocator::initialize(module.py())?;
        host::internal::initialize(module.py())?;
        host::with_arena(module.py(), |arena| arena.set_memory_check(allocator::require_room));
        host::internal::set_callbacks(host::internal::Callbacks {
            read_value: |value, purpose| {
                read::Reader::new(value.py(), purpose, Default::default()).read(value)
            },
            to_python: |py, term| export::Exporter::new(py).export(term),
            node_schema: |class| Ok(node::NodeClass::of(class.as_borrowed())?.schema),
        });
        collector::install(module)?;
        module.add("Handle", handle::create_type(module.py(), node::new)?)?;
        adapters::ADAPTERS.iter().try_for_each(|adapter| adapter.add_to_module(module))?;
        module.add("REFERENCE", host::is_reference())?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
