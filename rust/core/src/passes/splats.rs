//! Folding operations that only move the elements of a splat around.

use std::sync::Arc;

use hashbrown::HashMap;

use super::{Effects, Program};
use crate::Tensor;

/// An operation whose one result holds only elements of its first operand, and padding.
#[derive(Clone, Debug)]
pub struct Foldable {
    /// The operation.
    pub operation: u32,
    /// The result's shape, which must be static.
    pub shape: Vec<usize>,
    /// What else the result may hold.
    pub padding: Padding,
}

/// What fills the part of a result that its source does not. An operation that keeps every element
/// of its source adds padding just when the result is larger.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Padding {
    /// There is never such a part: a reshape, a slice or an unpack.
    Never,
    /// Something that is not known.
    Unknown,
    /// This value.
    Value(u32),
    /// This value, from an operation that may also drop elements, so that its size tells nothing.
    ValueWithCrop(u32),
}

/// One step of a plan: replace `operation` with a splat of the element that `constant` repeats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fold {
    /// The operation to replace.
    pub operation: u32,
    /// The constant at the start of its chain.
    pub constant: u32,
}

/// A value that is known to repeat one element.
#[derive(Clone, Copy)]
struct Splat<'a> {
    constant: u32,
    tensor: &'a Tensor,
    /// `None` if there are too many to count.
    elements: Option<usize>,
}

impl Program {
    /// Plans the folds, through chains of any length. `constants` has the content of the
    /// operations that make one, with a scalar as a tensor of no axes.
    pub fn fold_splats(
        &self,
        constants: &[(u32, Arc<Tensor>)],
        foldables: &[Foldable],
    ) -> Vec<Fold> {
        let analysis = self.analyze();
        let result = |operation: u32| {
            let is_pure = analysis.effects[operation as usize] == Effects::PURE;
            let results = self.results(operation);
            let is_fixed = results.len() == 1 && !analysis.is_changed[results.start as usize];
            (is_pure && is_fixed).then_some(results.start)
        };
        let mut users = HashMap::<u32, Vec<&Foldable>>::new();
        for foldable in foldables {
            let padding = match foldable.padding {
                Padding::Value(value) | Padding::ValueWithCrop(value) => Some(value),
                Padding::Never | Padding::Unknown => None,
            };
            for value in
                self.operands(foldable.operation).first().copied().into_iter().chain(padding)
            {
                users.entry(value).or_default().push(foldable);
            }
        }

        let (mut splats, mut pending, mut folds) = (HashMap::new(), Vec::new(), Vec::new());
        for &(constant, ref tensor) in constants {
            if let Some(value) = result(constant).filter(|value| users.contains_key(value))
                && tensor.is_splat()
            {
                let elements = Some(tensor.element_count());
                splats.insert(value, Splat { constant, tensor, elements });
                pending.push(value);
            }
        }
        while let Some(known) = pending.pop() {
            for &Foldable { operation, ref shape, padding } in
                users.remove(&known).into_iter().flatten()
            {
                let source = self.operands(operation).first().and_then(|value| splats.get(value));
                let (Some(&source), Some(value)) = (source, result(operation)) else { continue };
                let elements =
                    shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size));
                let adds_nothing = elements.is_some() && elements == source.elements;
                let is_same = |other: &Splat| have_same_element(source.tensor, other.tensor);
                let is_splat = match padding {
                    Padding::Never => true,
                    Padding::Unknown => adds_nothing,
                    Padding::Value(value) => {
                        adds_nothing || splats.get(&value).is_some_and(is_same)
                    }
                    Padding::ValueWithCrop(value) => splats.get(&value).is_some_and(is_same),
                };
                if is_splat && splats.insert(value, Splat { elements, ..source }).is_none() {
                    folds.push(Fold { operation, constant: source.constant });
                    pending.push(value);
                }
            }
        }
        folds.sort_unstable_by_key(|fold| fold.operation);
        folds
    }
}

fn have_same_element(a: &Tensor, b: &Tensor) -> bool {
    a.element_type().name() == b.element_type().name() && a.element(0) == b.element(0)
}
