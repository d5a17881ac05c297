//! Equality, order and the first mismatch.

use std::cmp::Ordering;

use crate::store::Id;
use crate::walk::{EQUALITY, FILTERED, ORDER, PATH, Stop, Trail, walk_pair};
use crate::{Arena, FilterId, Options, Path, PathStep, Result, Term, View};

/// How two values differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Difference {
    /// In type, or in value.
    Value,
    /// They are collections of different sizes.
    Length,
    /// They are variables that refer to different bindings, or that are paired with others.
    Binding,
    /// They are different free variables.
    FreeVariable,
    /// They are dag nodes that are shared differently.
    Sharing,
    /// They are different singletons.
    Identity,
    /// They are tensors of different element types or shapes.
    TensorType,
    /// They are tensors that first differ at this row-major index.
    Element(usize),
}

/// Where two terms first differ.
#[derive(Debug)]
pub struct Mismatch {
    /// The way from the left root to `left`.
    pub path: Path,
    /// The differing part of the first term.
    pub left: Term,
    /// The differing part of the second term.
    pub right: Term,
    /// How they differ.
    pub difference: Difference,
    /// The values on the way from each root, as pairs of left and right, the roots first. There
    /// is one for each step of `path`.
    pub ancestors: Vec<[Term; 2]>,
}

impl Mismatch {
    /// Releases every term in it.
    pub fn release(self, arena: &mut Arena) {
        let terms = self.ancestors.into_iter().chain([[self.left, self.right]]).flatten();
        terms.for_each(|term| arena.release(term));
    }
}

impl Arena {
    /// Whether two terms are the same program. No hash stands in for the comparison.
    #[inline]
    pub fn equal(&mut self, a: &Term, b: &Term, options: Options) -> Result<bool> {
        self.equal_ids([self.id(a), self.id(b)], options)
    }

    /// Whether two terms would be equal once [filtered](Arena::filtered), found without copying
    /// them. `None` if only the copies can tell: when the filter includes more than scalars or drops
    /// binders or definitions, when types hold variables, or when more than leaves must be reordered.
    /// A [reference arena](Arena::reference) always gives `None`.
    pub fn equal_through(
        &mut self,
        a: &Term,
        b: &Term,
        filter: FilterId,
        options: Options,
    ) -> Result<Option<bool>> {
        if self.is_reference() || self.filters[filter].always_needs_copies() {
            return Ok(None);
        }
        let (roots, queued) = ([self.id(a), self.id(b)], self.work.queued());
        if roots[0] == roots[1] {
            return Ok(Some(true));
        }
        let stop = walk_pair::<FILTERED>(self, roots, (options, Some(filter)), &mut Trail::new());
        let Err(stop) = stop else { return Ok(Some(true)) };
        self.work.unqueue_after(queued);
        match stop {
            Stop::Differ(..) => Ok(Some(false)),
            Stop::Undecided => Ok(None),
            Stop::Refused(error) => Err(*error),
        }
    }

    /// A total order, modulo renaming of bound variables. Numbers and strings sort by value.
    pub fn compare(&mut self, a: &Term, b: &Term, options: Options) -> Result<Ordering> {
        let found = self.find::<ORDER>([self.id(a), self.id(b)], options, &mut Trail::new())?;
        Ok(found.map_or(Ordering::Equal, |(order, _)| order))
    }

    /// The first difference in the order in which terms are read, or `None` if they are equal.
    pub fn first_mismatch(
        &mut self,
        a: &Term,
        b: &Term,
        options: Options,
    ) -> Result<Option<Mismatch>> {
        let mut trail = Trail::new();
        let found = self.find::<PATH>([self.id(a), self.id(b)], options, &mut trail)?;
        let Some((_, difference)) = found else { return Ok(None) };

        let step = |pair: &[([Id; 2], [usize; 2])]| self.step_into(pair[0].0[0], pair[1].1[0]);
        let path = Path(trail.windows(2).map(step).collect());
        let mut ancestors: Vec<_> =
            trail.iter().map(|(ids, _)| ids.map(|id| self.retained(id))).collect();
        let [left, right] = ancestors.pop().expect("the trail holds the roots");
        Ok(Some(Mismatch { path, left, right, difference, ancestors }))
    }

    fn step_into(&self, parent: Id, slot: usize) -> PathStep {
        let cell = self.store.cell(parent);
        let (schema, children) = (cell.schema(), cell.children());
        let key = children[slot - slot % self.store.schema_of(cell).form.stride()];
        let position = View::new(&self.store, parent).given_position(slot);
        PathStep::new(&self.store, schema, position, Some(key))
    }

    #[inline]
    pub(crate) fn equal_ids(&mut self, roots: [Id; 2], options: Options) -> Result<bool> {
        let queued = self.work.queued();
        let is_equal = self.find::<EQUALITY>(roots, options, &mut Trail::new())?.is_none();
        if !is_equal {
            self.work.unqueue_after(queued);
        }
        Ok(self.audited(is_equal, |arena| arena.equal_ids(roots, options)))
    }

    #[inline]
    fn find<const WANTS: u8>(
        &mut self,
        roots: [Id; 2],
        options: Options,
        trail: &mut Trail,
    ) -> Result<Option<(Ordering, Difference)>> {
        if roots[0] == roots[1] {
            return Ok(None);
        }
        // Only equality can read flatterms, so asking it first is several times quicker for equal
        // terms.
        if WANTS != EQUALITY && self.are_large_and_alike(roots) && self.equal_ids(roots, options)? {
            return Ok(None);
        }
        match walk_pair::<WANTS>(self, roots, (options, None), trail) {
            Ok(()) => Ok(None),
            Err(Stop::Differ(order, difference)) => Ok(Some((order, difference))),
            Err(Stop::Refused(error)) => Err(*error),
            Err(Stop::Undecided) => unreachable!("there is no filter"),
        }
    }

    fn are_large_and_alike(&self, [a, b]: [Id; 2]) -> bool {
        self.store.takes_shortcuts
            && !self.store.plainly_differ(a, b)
            && self.store.cell(a).is_large()
    }
}
