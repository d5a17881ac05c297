//! Where two TVM values differ, in terms of TVM's objects rather than of their translation.

use hashbrown::HashMap;
use host::Owned;
use pyo3::prelude::*;
use structhash::{Difference, Mismatch, Path, PathStep, SchemaId, Term, Value};

use super::Reading;
use super::functions::Sealed;
use super::plan::{IDENTITY, NAME, NUMBER};
use super::schemas::{LONE, Schemas};

type Any<'py> = Bound<'py, PyAny>;

fn is_field(step: &PathStep, field: &str) -> bool {
    matches!(step, PathStep::Field(name) if name == field)
}

pub fn without_bookkeeping(mut path: Path) -> Path {
    let is_ours = |step: &PathStep| matches!(step, PathStep::Field(name) if name.starts_with('<'));
    path.0.retain(|step| !is_ours(step));
    path
}

fn schema_of(py: Python<'_>, term: &Term) -> Option<SchemaId> {
    host::with_arena(py, |arena| match arena.view(term).value() {
        Value::Node(schema) => Some(schema),
        _ => None,
    })
}

/// Moves a mismatch from inside a TVM variable, operator or leaf up to it. Leaves any other as it is.
pub fn plain_mismatch(py: Python<'_>, mut found: Mismatch) -> Mismatch {
    let Some(schemas) = Schemas::if_defined(py) else { return found };
    let inside = |(step, [parent, _]): (&PathStep, &[Term; 2])| match schema_of(py, parent)? {
        _ if is_field(step, NAME) => Some(Difference::Identity),
        _ if is_field(step, NUMBER) => Some(Difference::Binding),
        _ if is_field(step, IDENTITY) && found.difference == Difference::Sharing => {
            Some(Difference::Binding)
        }
        _ if is_field(step, IDENTITY) => Some(Difference::FreeVariable),
        schema if schemas.is_leaf(schema) => Some(Difference::Value),
        _ => None,
    };
    let mut steps = found.path.0.iter().zip(&found.ancestors).map(inside).enumerate();
    if let Some((depth, Some(difference))) = steps.find(|(_, inside)| inside.is_some()) {
        let mut below = found.ancestors.split_off(depth).into_iter();
        let [left, right] = below.next().expect("there is an ancestor for each step");
        let inner =
            [std::mem::replace(&mut found.left, left), std::mem::replace(&mut found.right, right)];
        below.chain([inner]).flatten().for_each(|term| drop(Owned::new(term)));
        found.path.0.truncate(depth);
        found.difference = difference;
    }
    found.path.0.retain(|step| !is_field(step, LONE));
    found
}

/// The depth of a value, and its size with all sharing unfolded.
#[pyfunction]
pub fn tvm_extent(value: &Any<'_>) -> PyResult<(u64, u64)> {
    let read = Sealed::read(value, Reading { is_shown: true, ..Reading::sealed(true, true) })?;
    Ok(host::with_arena(value.py(), |arena| {
        let (root, mut extents) = (arena.view(&read.term), HashMap::<u32, (u64, u64)>::new());
        let mut pending = vec![(root, false)];
        while let Some((node, is_ready)) = pending.pop() {
            if is_ready {
                let below = node.children().into_iter().map(|child| extents[&child.address()]);
                let extent = below.fold((1, 1u64), |(depth, size), (inner, more)| {
                    ((inner + 1).max(depth), size.saturating_add(more))
                });
                extents.insert(node.address(), extent);
            } else if !extents.contains_key(&node.address()) {
                pending.push((node, true));
                pending.extend(node.children().into_iter().map(|child| (child, false)));
            }
        }
        extents[&root.address()]
    }))
}
