//! CSE for a dataflow graph given as plain lists, which cost far less to make than SSA nodes.

use std::collections::VecDeque;

use hashbrown::HashMap;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use structhash::passes::{Draft, Effects, Summary};

type Any<'py> = Bound<'py, PyAny>;
type List<'py> = Bound<'py, PyList>;
/// Its arguments and its operations.
type Region<'py> = (List<'py>, List<'py>);
/// Its number, operands, results and regions.
type Operation<'py> = (usize, List<'py>, List<'py>, Bound<'py, PyTuple>);

/// For each root region, find the operations that repeat one that they can see.
///
/// A region is `(arguments, operations)`, and an operation `(number, operands, results, regions)`.
/// A value is any object, by identity, and `None` is skipped. Operations can be equal only if
/// `classes[number]` is, and never if that is `None`. Gives the numbers of (duplicate, kept).
#[pyfunction]
pub fn dataflow_cse(
    roots: Vec<Region<'_>>,
    classes: Vec<Option<u32>>,
) -> PyResult<Vec<(usize, usize)>> {
    let mut repeats = Vec::new();
    for root in roots {
        let (draft, numbers) = describe(root, &classes)?;
        let program = draft.finish().map_err(|error| PyValueError::new_err(error.to_string()))?;
        let number = |operation: u32| numbers[operation as usize];
        repeats
            .extend(program.cse().iter().map(|step| (number(step.duplicate), number(step.kept))));
    }
    Ok(repeats)
}

/// Also returns the caller's number for each operation.
fn describe(root: Region<'_>, classes: &[Option<u32>]) -> PyResult<(Draft, Vec<usize>)> {
    let (mut draft, mut values, mut numbers) = (Draft::new(false), Values::default(), Vec::new());
    let (mut pending, mut region) = (VecDeque::from([root]), 0);
    while let Some((arguments, operations)) = pending.pop_front() {
        draft.add_block(region, values.define(&arguments));
        for operation in operations {
            let (number, operands, results, regions): Operation = operation.extract()?;
            let class =
                classes.get(number).ok_or_else(|| PyValueError::new_err("no such class"))?;
            let effects = if class.is_some() { Effects::PURE } else { Effects::ALLOCATES };
            let summary =
                Summary { head: [class.unwrap_or(0), 0, 0], effects, ..Summary::default() };
            let results = values.define(&results);
            let operands = filled(&operands).map(|value| values.number(&value));
            draft.add_operation(summary, operands, results, regions.iter().map(|_| false));
            numbers.push(number);
            for inner in regions {
                pending.push_back(inner.extract()?);
            }
        }
        region += 1;
    }
    Ok((draft, numbers))
}

fn filled<'py>(slots: &List<'py>) -> impl Iterator<Item = Any<'py>> {
    slots.iter().filter(|slot| !slot.is_none())
}

/// Numbers values as a `Draft` does.
#[derive(Default)]
struct Values<'py> {
    by_address: HashMap<usize, u32>,
    /// Held, so that no address is used again.
    all: Vec<Any<'py>>,
}

impl<'py> Values<'py> {
    /// Returns a class of type for each. They have no types, so it is the same.
    fn define(&mut self, slots: &List<'py>) -> std::iter::RepeatN<u32> {
        let first = self.all.len();
        for value in filled(slots) {
            self.by_address.insert(value.as_ptr() as usize, self.all.len() as u32);
            self.all.push(value);
        }
        std::iter::repeat_n(0, self.all.len() - first)
    }

    /// `Draft::finish` refuses the number of a value that is not defined.
    fn number(&self, value: &Any<'py>) -> u32 {
        self.by_address.get(&(value.as_ptr() as usize)).copied().unwrap_or(u32::MAX)
    }
}
