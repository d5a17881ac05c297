//! The one list of adapters. No other file of this crate names a compiler.

use host::Adapter;

pub const ADAPTERS: &[&dyn Adapter] =
    &[&structhash_tvm::TvmAdapter, &structhash_mlir::MlirAdapter, &structhash_onnx::OnnxAdapter];
