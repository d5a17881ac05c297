//! Reads two values for one question of equality, writing nothing of what they plainly share.
//!
//! This only saves work. Long tensors are left to the core, and what is deep, cyclic, hooked or
//! refused, keyed by a variable not yet met, or shared very differently on the two sides, is left
//! to a read of each side in full.

use hashbrown::HashMap;
use host::Owned;
use pyo3::prelude::*;
use structhash::{Options, Term};

use super::abi::{Any, index};
use super::leaves::small_bytes;
use super::library::Held;
use super::pending::{KEY, PendingValue};
use super::plan::{Kind, RecordPlan, Region};
use super::schemas::Schemas;
use super::source::{Graph, Stop};
use super::{Free, Reading, SPARE, Tensors, clear_table};

/// Bounds the recursion, to what the smallest stack that Python gives a thread has room for.
const STACK_BYTES: usize = 32 << 10;
/// How many values may be compared again for each that is compared for the first time.
/// `FREE_REPEATS` is a fixed allowance on top of that.
const REPEATS: isize = 4;
const FREE_REPEATS: isize = 1 << 12;

enum Halt {
    Differs,
    Undecided,
}

impl From<Stop> for Halt {
    fn from(_: Stop) -> Self {
        Self::Undecided
    }
}

type Step = Result<(), Halt>;

#[inline(always)]
fn require(is_same: bool) -> Step {
    if is_same { Ok(()) } else { Err(Halt::Differs) }
}

#[inline(always)]
fn stack_position() -> usize {
    let local = std::mem::MaybeUninit::<u8>::uninit();
    local.as_ptr().addr()
}

/// The tables of a pairwise walk, which the next walk reuses to save allocations.
#[derive(Default)]
pub struct Matches {
    /// What each variable, dag node and shared object on the left was last found to match.
    partners: HashMap<u64, u64>,
    /// The variables and dag nodes on the right that have a partner.
    taken: HashMap<u64, ()>,
    items: Vec<PendingValue>,
}

struct InStep<'a, 'py> {
    sides: [Graph<'a, 'py>; 2],
    matches: &'a mut Matches,
    /// Tensors that are still to be compared, left and right in turn.
    residue: Vec<Term>,
    /// A budget that keeps the time linear. It changes by `gain` for each value read, and the walk
    /// gives up when it is negative.
    credit: isize,
    gain: isize,
    stack_start: usize,
}

/// `None` if the values must be read in full.
#[inline]
pub(super) fn are_equal(
    py: Python<'_>,
    [left, right]: &[Held; 2],
    reading: Reading,
) -> PyResult<Option<bool>> {
    let (schemas, mut spare) = (Schemas::get(py)?, SPARE.get(py).take().unwrap_or_default());
    let ([left_buffers, right_buffers], mut free) = (&mut spare.buffers, <[Free; 2]>::default());
    let [left_free, right_free] = &mut free;
    let graph = |buffers, free| Graph { py, schemas, reading, is_careful: false, buffers, free };
    let mut walk = InStep {
        sides: [graph(left_buffers, left_free), graph(right_buffers, right_free)],
        matches: &mut spare.matches,
        residue: Vec::new(),
        credit: FREE_REPEATS,
        gain: REPEATS,
        stack_start: stack_position(),
    };
    let outcome = walk.values(left.0, right.0, reading.region);
    let InStep { sides, matches, residue, .. } = walk;
    sides.into_iter().for_each(|side| side.buffers.clear());
    clear_table(&mut matches.partners);
    clear_table(&mut matches.taken);
    matches.items.clear();
    SPARE.get(py).set(Some(spare));

    let residue: Vec<Owned> = residue.into_iter().map(Owned::new).collect();
    if let Err(halt) = outcome {
        return Ok(matches!(halt, Halt::Differs).then_some(false));
    }
    for [left, right] in residue.as_chunks().0 {
        if !host::ask(py, |arena| arena.equal(left, right, Options::EXACT))? {
            return Ok(Some(false));
        }
    }
    Ok(Some(true))
}

impl InStep<'_, '_> {
    #[inline(always)]
    fn values(&mut self, a: Any, b: Any, region: Region) -> Step {
        if a.index != b.index {
            // SAFETY: both are alive. Only a string or a byte string has two type indices.
            return require(unsafe { a.content().is_some_and(|it| Some(it) == b.content()) });
        }
        if a.index >= index::FIRST_DECLARED {
            let plan = self.sides[0].plan(a)?;
            return match plan.flat {
                // SAFETY: the plan is that of both objects' type.
                Some(offset) => require(unsafe { a.word(offset) == b.word(offset) }),
                None => self.records(plan, a, b, region),
            };
        }
        match a.index {
            index::NONE => Ok(()),
            index::INT => require(a.bits == b.bits),
            index::ARRAY => self.sequences(a, b, region),
            _ => self.others(a, b, region),
        }
    }

    #[inline(always)]
    fn spend(&mut self, values: usize) -> Step {
        self.credit += self.gain * values as isize;
        let is_deep = stack_position().abs_diff(self.stack_start) > STACK_BYTES;
        if self.credit < 0 || is_deep { Err(Halt::Undecided) } else { Ok(()) }
    }

    /// Skips a pair that has already matched. A pair is recorded only once it is finished, so a
    /// cycle recurses until the bound on the stack ends the walk.
    #[inline(always)]
    fn once(&mut self, a: Any, b: Any, read: impl FnOnce(&mut Self) -> Step) -> Step {
        // SAFETY: it is a live object.
        let (is_shared, gain) = (unsafe { a.is_shared() }, self.gain);
        if is_shared && let Some(&partner) = self.matches.partners.get(&a.bits) {
            if partner == b.bits {
                return Ok(());
            }
            self.gain = -1;
        }
        read(self)?;
        if is_shared {
            self.gain = gain;
            self.matches.partners.insert(a.bits, b.bits);
        }
        Ok(())
    }

    fn records(&mut self, plan: &'static RecordPlan, a: Any, b: Any, region: Region) -> Step {
        match plan.kind {
            Kind::Tree => self.once(a, b, |this| this.fields(plan, a, b, region)),
            Kind::Var | Kind::Dag => match self.matches.partners.get(&a.bits) {
                Some(&partner) => require(partner == b.bits),
                None => self.definitions(plan, a, b, region),
            },
            Kind::Singleton => require(a.bits == b.bits),
            Kind::Refused => Err(Halt::Undecided),
        }
    }

    #[inline(never)]
    fn definitions(&mut self, plan: &'static RecordPlan, a: Any, b: Any, region: Region) -> Step {
        require(!self.matches.taken.contains_key(&b.bits))?;
        self.fields(plan, a, b, region)?;
        self.matches.partners.insert(a.bits, b.bits);
        self.matches.taken.insert(b.bits, ());
        Ok(())
    }

    #[inline(always)]
    fn fields(&mut self, plan: &'static RecordPlan, a: Any, b: Any, outer: Region) -> Step {
        // Objects that would take different variants of a plan differ in the type of a field.
        let (plan, inner) = PendingValue::new(a, outer).inside(plan);
        self.spend(plan.compared)?;
        for slot in &plan.slots[..plan.compared] {
            let region = inner.max(slot.region);
            // SAFETY: the plan is that of both objects' type.
            let (x, y) = match unsafe { slot.read(a).zip(slot.read(b)) } {
                Some(values) => values,
                None => {
                    let mut compute = |side: usize, owner| {
                        let (owner, items) =
                            (PendingValue::new(owner, outer), &mut self.matches.items);
                        self.sides[side].compute(owner, plan, *slot, region, items)
                    };
                    (compute(0, a)?.value(), compute(1, b)?.value())
                }
            };
            self.values(x, y, region)?;
        }
        Ok(())
    }

    fn sequences(&mut self, a: Any, b: Any, region: Region) -> Step {
        // SAFETY: they are live arrays or lists, and no code that could change them runs.
        let (left, right) = unsafe { (a.items::<Any>(), b.items::<Any>()) };
        if left.is_empty() || left.len() != right.len() {
            return require(left.len() == right.len());
        }
        self.once(a, b, |this| {
            this.spend(left.len())?;
            left.iter().zip(right).try_for_each(|(&x, &y)| this.values(x, y, region))
        })
    }

    /// Compares two values of the less common types. Both have the same type index.
    #[inline(never)]
    fn others(&mut self, a: Any, b: Any, region: Region) -> Step {
        // SAFETY: both are alive, and each arm reads them as their type.
        unsafe {
            match a.index {
                index::BOOL | index::DTYPE => require(a.bits as u32 == b.bits as u32),
                index::FLOAT | index::DEVICE | index::POINTER => require(a.bits == b.bits),
                index::STR if a.bits == b.bits => Ok(()),
                index::SHAPE => require(a.items::<i64>() == b.items::<i64>()),
                index::LIST => self.sequences(a, b, region),
                index::MAP | index::DICT => match (a.entries().len(), b.entries().len()) {
                    (0, 0) => Ok(()),
                    (left, right) if left != right => Err(Halt::Differs),
                    _ => self.once(a, b, |this| this.entries(a, b, region)),
                },
                index::TENSOR => {
                    require(a.tensor_type() == b.tensor_type())?;
                    if a.bits == b.bits || self.sides[0].reading.tensors == Tensors::Unread {
                        return Ok(());
                    }
                    self.once(a, b, |this| this.elements(a, b))
                }
                _ => require(a.content().ok_or(Halt::Undecided).map(Some)? == b.content()),
            }
        }
    }

    #[inline(never)]
    fn entries(&mut self, a: Any, b: Any, region: Region) -> Step {
        let start = self.matches.items.len();
        self.sides[0].push_entries(a, region, &mut self.matches.items)?;
        let len = self.matches.items.len() - start;
        self.sides[1].push_entries(b, region, &mut self.matches.items)?;
        self.spend(len)?;
        for at in start..start + len {
            let [x, y] = [at, at + len].map(|at| self.matches.items[at].value());
            if x.index != KEY || y.index != KEY {
                self.values(x, y, region)?;
                continue;
            }
            match (self.sides[0].number_of(x), self.sides[1].number_of(y)) {
                (None, None) => require(x.bits == y.bits)?,
                (Some(_), Some(_)) => {
                    require(*self.matches.partners.get(&x.bits).ok_or(Halt::Undecided)? == y.bits)?;
                }
                _ => return Err(Halt::Differs),
            }
        }
        self.matches.items.truncate(start);
        Ok(())
    }

    #[inline(never)]
    fn elements(&mut self, a: Any, b: Any) -> Step {
        self.spend(1)?;
        // SAFETY: they are live tensors.
        if let Some((left, right)) = unsafe { small_bytes(a).zip(small_bytes(b)) } {
            return require(left == right);
        }
        for (side, tensor) in self.sides.iter_mut().zip([a, b]) {
            self.residue.push(side.tensor(tensor)?);
        }
        Ok(())
    }
}
