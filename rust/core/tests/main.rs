//! The core, tested through its public API. One binary, so that it links once.

mod common;
mod dedup;
mod exhaustive;
mod filters;
mod import;
mod interrupts;
mod laws;
mod memory;
mod memos;
mod passes;
mod ranks;
mod reference;
mod scale;
mod tensors;
mod threads;
mod values;
