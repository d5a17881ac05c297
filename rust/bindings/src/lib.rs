//! The extension module `structhash._core`: Python's objects in, the core's answers out.

mod allocator;
mod attachments;
mod collector;
mod errors;
mod export;
mod field;
mod functions;
mod handle;
mod hooks;
mod identifier;
mod identity;
mod key;
mod mapped_file;
mod maps;
mod mlir;
mod node;
mod object;
mod onnx;
mod passes;
mod pickle;
mod read;
mod settings;
mod signals;
mod state;
mod tensor;
mod translation;
mod tvm;

use pyo3::prelude::*;

// The GIL is what guards the arena.
#[pymodule(gil_used = true)]
mod _core {
    use super::*;

    #[pymodule_export]
    use field::FieldReader;
    #[pymodule_export]
    use functions::{
        compare, dedup, digest_by_names, fingerprint, first_mismatch, free_vars, structural_equal,
        structural_hash,
    };
    #[pymodule_export]
    use identity::Identity;
    #[pymodule_export]
    use key::StructuralKey;
    #[pymodule_export]
    use mapped_file::map_file;
    #[pymodule_export]
    use maps::{MapTable, SetTable, Table};
    #[pymodule_export]
    use node::{define_node, replace};
    #[pymodule_export]
    use onnx::{OnnxGraphs, OnnxTerm, OnnxWeight};
    #[pymodule_export]
    use passes::{Merges, Program, partition, share};
    #[pymodule_export]
    use pickle::{flatten, unflatten};
    #[pymodule_export]
    use read::{forget_plans, has_snapshots, instance_dict};
    #[pymodule_export]
    use state::usage;
    #[pymodule_export]
    use tensor::{make_tensor, tensor_elements, tensor_type};
    #[pymodule_export]
    use translation::translated_fields;
    #[pymodule_export]
    use tvm::{TvmKey, tvm_equal, tvm_extent, tvm_hash, tvm_mismatch};

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        allocator::initialize(module.py())?;
        state::initialize(module.py());
        read::initialize(module.py())?;
        collector::install(module)?;
        module.add("Handle", handle::create_type(module.py())?)?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
