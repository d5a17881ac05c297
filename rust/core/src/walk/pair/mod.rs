//! The three-way walk over two terms, behind equality, order and mismatches.
//!
//! It reads both terms in step and stops at the first difference. Hashes are only ever used to
//! stop early: two values are equal when every part of them has been compared.

mod filtered;
mod flatterms;
mod isolated;
mod order;
mod proofs;
mod ranked;
mod sharing;
mod special;
mod trail;
mod variables;

use std::cmp::Ordering;

use bumpalo::Bump;

pub(crate) use isolated::compare_isolated;
pub(crate) use ranked::Isolation;
pub(crate) use trail::Trail;

use super::scopes::Reach;
use super::{Bindings, Interrupt, Scopes, reuse};
use crate::filter::{Filter, FilterId};
use crate::schema::{Modes, Site, Step};
use crate::store::{Cell, Id, Store, Tag, flag};
use crate::{Arena, Difference, Error, Options, TensorWork};
use filtered::Doubts;
use order::order_unlike;
use sharing::Sharing;

/// Why a walk ended before the end of the terms.
pub(crate) enum Stop {
    /// The terms differ. The ordering is meaningful only if an order or a path was wanted.
    Differ(Ordering, Difference),
    /// Only filtered copies of the terms can tell.
    Undecided,
    Refused(Box<Error>),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Refused(Box::new(error))
    }
}

type Walked<T = ()> = Result<T, Stop>;

/// What the caller wants to know.
pub(crate) const EQUALITY: u8 = 0;
pub(crate) const ORDER: u8 = 1;
pub(crate) const PATH: u8 = 2;
/// Equality under a filter, of terms that have not been through it.
pub(crate) const FILTERED: u8 = 3;

/// Compares two terms. With `WANTS == PATH`, leaves the way to the difference in `trail`.
#[inline]
pub(crate) fn walk_pair<const WANTS: u8>(
    arena: &mut Arena,
    roots: [Id; 2],
    (options, filter): (Options, Option<FilterId>),
    trail: &mut Trail,
) -> Walked {
    let Arena { store, bindings, work, filters, interrupt, .. } = arena;
    let filter = filter.map(|filter| filters.with_room_for(filter, &store.schemas));
    let question = Question { options, isolated: false, filter, interrupt: *interrupt };
    Pair::<WANTS>::walk(store, bindings, work, roots, question, trail)
}

struct Question<'a> {
    options: Options,
    isolated: bool,
    filter: Option<&'a Filter>,
    interrupt: Interrupt,
}

/// Children that are still to be compared. The slices have the same length.
type Run<'a> = (&'a [Id], &'a [Id], Modes);

const DONE: Run<'static> = (&[], &[], Modes::USES);

#[derive(Clone, Copy)]
pub(in crate::walk) enum PairFrame<'a> {
    Run(Run<'a>),
    Arguments(&'a [u32], &'a [u32]),
    /// The steps of two cells, from this one on.
    Steps([Id; 2], u32),
    Unbind,
    EndShared([Id; 2], Reach),
    EndOpenTypes([u32; 2]),
    LeaveTrail,
}

struct Pair<'a, 'b, const WANTS: u8> {
    store: &'a Store,
    reordered: &'a Bump,
    sides: &'b mut [Bindings; 2],
    work: &'b mut TensorWork,
    trail: &'b mut Trail,
    options: Options,
    /// Whether to leave out all that depends on context: open types, and the order of ties.
    isolated: bool,
    filter: Option<&'a Filter>,
    doubts: Doubts,
    interrupt: Interrupt,
    scopes: Scopes,
    frames: Vec<PairFrame<'a>>,
    /// The flatterm arguments that were compared lately, such as the types that many operations
    /// share. The walk ends at the first difference, so a pair here that has no variables is equal.
    plain_pairs: [[u32; 2]; 16],
    /// The memos for shared cells. They are made when first needed, so that a small walk starts
    /// quickly.
    sharing: Option<Box<Sharing>>,
}

/// Does what the array's `map` does. That is not inlined in the walk, and passes its result through
/// memory.
#[inline(always)]
fn both<T, U>([a, b]: [T; 2], mut apply: impl FnMut(T) -> U) -> [U; 2] {
    [apply(a), apply(b)]
}

/// Whether two lists of one length are the very same values, and have no variables.
#[inline(always)]
fn are_same_and_plain(a: &[Id], b: &[Id]) -> bool {
    a.iter().zip(b).all(|(a, b)| a == b && !a.is_open())
}

/// Whether two small cells have the very same children, with no variables. Equal constants and
/// types mostly do, and the walk then need not push a frame for them.
#[inline(always)]
fn have_same_leaves(x: Cell<'_>, y: Cell<'_>) -> bool {
    (x.bits | y.bits) & flag::SPECIAL == 0
        && !x.is_large()
        && x.len == y.len
        && are_same_and_plain(x.children(), y.children())
}

#[inline(always)]
fn require_equal<T: Ord>(a: T, b: T, difference: Difference) -> Walked {
    if a == b { Ok(()) } else { Err(Stop::Differ(a.cmp(&b), difference)) }
}

impl<'a, const WANTS: u8> Pair<'a, '_, WANTS> {
    #[inline]
    fn walk(
        store: &Store,
        sides: &mut [Bindings; 2],
        work: &mut TensorWork,
        roots: [Id; 2],
        Question { options, isolated, filter, interrupt }: Question<'_>,
        trail: &mut Trail,
    ) -> Walked {
        sides.iter_mut().for_each(|side| side.start(store));
        let reordered = Bump::new();
        let spare = &mut sides[0].spare;
        let (scopes, frames) =
            (Scopes::new(reuse(&mut spare.groups)), reuse(&mut spare.pair_frames));
        let mut walk = Pair::<WANTS> {
            store,
            reordered: &reordered,
            sides,
            work,
            trail,
            options,
            isolated,
            filter,
            doubts: Doubts::default(),
            interrupt,
            scopes,
            frames,
            plain_pairs: [[0; 2]; 16],
            sharing: None,
        };
        let result = loop {
            let result = walk.run((&roots[..1], &roots[1..], Modes::USES));
            if WANTS != FILTERED {
                break result;
            }
            match walk.doubts.verdict(result) {
                Err(Stop::Undecided) if walk.doubts.has_guessed => walk.restart_without_guessing(),
                verdict => break verdict,
            }
        };
        let spare = &mut walk.sides[0].spare;
        (spare.groups, spare.pair_frames) =
            (reuse(&mut walk.scopes.groups), reuse(&mut walk.frames));
        sides.iter_mut().for_each(|side| side.finish(store));
        result
    }

    fn run(&mut self, roots: Run<'a>) -> Walked {
        let store = self.store;
        let (mut left, mut right, mut modes) = roots;
        loop {
            while let ([a, after_a @ ..], [b, after_b @ ..]) = (left, right) {
                (left, right) = (after_a, after_b);
                let mut site = modes.next();
                if a == b && !a.is_open() {
                    continue;
                }
                if WANTS == PATH {
                    self.suspend((left, right, modes));
                    (left, right, modes) = DONE;
                    self.extend_trail([a, b]);
                }
                let (a, b) = (*a, *b);
                if a.is_immediate() || b.is_immediate() {
                    return Err(self.unlike(a, b));
                }
                let (x, y) = (store.cell(a), store.cell(b));
                store.read_ahead_in(left);
                store.read_ahead_in(right);
                if x.schema() != y.schema() && !store.schemas.are_alike(x.schema(), y.schema()) {
                    return Err(self.unlike(a, b));
                }
                if WANTS == EQUALITY && x.hash != y.hash && store.takes_shortcuts {
                    return Err(Stop::Differ(Ordering::Less, Difference::Value));
                }
                if a.tag() == Tag::Named {
                    let is_first = site != Site::Binder
                        && self.compare_names([a, b], [x.who(), y.who()], site)?;
                    if (x.bits | y.bits) & flag::OPEN_TYPE != 0 {
                        self.suspend((left, right, modes));
                        (left, right, modes) = self.enter_open_types([a, b], site, is_first)?;
                        continue;
                    }
                    if !x.who().is_dag() && self.types_are_known_equal([a, b], [x, y], site) {
                        continue;
                    }
                    site = Site::Use;
                } else if a.tag() == Tag::Plain
                    && !self.includes_fields()
                    && have_same_leaves(x, y)
                    && store.takes_shortcuts
                {
                    continue;
                }
                if WANTS == ORDER
                    && self.isolated
                    && x.is_large()
                    && site == Site::Use
                    && store.takes_shortcuts
                    && self.pass_by_rank([a, b])?
                {
                    continue;
                }
                self.interrupt.tick()?;
                x.read_ahead(1);
                y.read_ahead(1);
                self.suspend((left, right, modes));
                let is_shared = (x.bits | y.bits) & flag::SHARED != 0;
                (left, right, modes) =
                    if is_shared && x.is_large() && y.is_large() && site == Site::Use {
                        self.enter_shared(a, b)?
                    } else {
                        self.enter([a, b], [x, y], site)?
                    };
            }
            // Read in place: copying a frame that was just written stalls the processor.
            let Some(top) = self.frames.len().checked_sub(1) else { return Ok(()) };
            match self.frames[top] {
                PairFrame::Run((a, b, sites)) => {
                    self.frames.truncate(top);
                    (left, right, modes) = (a, b, sites);
                }
                PairFrame::Arguments(a, b) => {
                    self.frames.truncate(top);
                    (left, right, modes) = self.compare_arguments(a, b);
                }
                PairFrame::Steps([a, b], next) => {
                    self.frames.truncate(top);
                    let cells = [store.cell(a), store.cell(b)];
                    (left, right, modes) = self.take_steps([a, b], cells, next as usize)?;
                }
                PairFrame::Unbind => {
                    self.frames.truncate(top);
                    self.unbind();
                }
                _ => self.finish(),
            }
        }
    }

    #[inline(always)]
    fn suspend(&mut self, run: Run<'a>) {
        if !run.0.is_empty() {
            self.frames.push(PairFrame::Run(run));
        }
    }

    #[cold]
    fn unlike(&self, a: Id, b: Id) -> Stop {
        if WANTS == FILTERED && filtered::may_become_alike(self.store, a, b) {
            return Stop::Undecided;
        }
        Stop::Differ(order_unlike(self.store, a, b), Difference::Value)
    }

    #[inline(always)]
    fn enter(&mut self, ids: [Id; 2], [x, y]: [Cell<'a>; 2], site: Site) -> Walked<Run<'a>> {
        // A flatterm has a variable's type only where the variable is introduced. That can change
        // which difference comes first, so an order or a path cannot come from it.
        let reads_flatterms =
            WANTS == EQUALITY || WANTS == FILTERED && self.may_guess_from_flatterm(x);
        if reads_flatterms && self.store.reads_flatterm(x.bits & y.bits) && site == Site::Use {
            let ((left, skeleton), (right, other)) =
                (self.store.flatterm(x), self.store.flatterm(y));
            if !self.diverge_early(skeleton, [left, right]) && skeleton == other {
                if WANTS == FILTERED {
                    self.doubts.guess()?;
                }
                return Ok(self.compare_arguments(left, right));
            }
        }
        if WANTS != FILTERED || !self.is_changed_by_filter([x, y])? {
            if (x.bits | y.bits) & flag::SPECIAL == 0 {
                require_equal(x.len, y.len, Difference::Length)?;
                return Ok((x.children(), y.children(), Modes::all(site)));
            }
            match &self.store.schema_of(x).steps[..] {
                [Step::Visit(_, modes)] => return Ok((x.children(), y.children(), *modes)),
                [] => return self.enter_special(ids[0], ids[1]),
                _ => {}
            }
        }
        self.take_steps(ids, [x, y], 0)
    }

    #[inline(always)]
    fn take_steps(&mut self, ids: [Id; 2], [x, y]: [Cell<'a>; 2], from: usize) -> Walked<Run<'a>> {
        let store = self.store;
        let change = if WANTS == FILTERED { self.change_to(x) } else { None };
        let mut steps = &change.map_or(&store.schema_of(x).steps, |change| &change.steps)[..];
        // The fields after a binder's body are mostly the same scalars on both sides. Checking that
        // now saves coming back to this cell.
        if let [earlier @ .., Step::Unbind, Step::Visit(slots, _)] = steps
            && are_same_and_plain(&x.children()[slots.clone()], &y.children()[slots.clone()])
            && store.takes_shortcuts
        {
            steps = &steps[..=earlier.len()];
        }
        for (index, step) in steps.iter().enumerate().skip(from) {
            let [left, right] = &mut *self.sides;
            let shadows = match step {
                Step::Visit(slots, modes) => {
                    let mut run =
                        (&x.children()[slots.clone()], &y.children()[slots.clone()], *modes);
                    if change.is_some_and(|change| change.commutes(x, slots.start)) {
                        run = self.match_in_any_order(run)?;
                    }
                    // A filter splits the children into short runs, of which many are the same
                    // scalars on both sides.
                    if change.is_some() && are_same_and_plain(run.0, run.1) {
                        continue;
                    }
                    match steps[index + 1..] {
                        [] => {}
                        [Step::Unbind] => self.frames.push(PairFrame::Unbind),
                        _ => self.frames.push(PairFrame::Steps(ids, index as u32 + 1)),
                    }
                    return Ok(run);
                }
                Step::Unbind => {
                    self.unbind();
                    continue;
                }
                Step::Bind(slots) => {
                    left.bind_fields(store, x.children(), slots)
                        | right.bind_fields(store, y.children(), slots)
                }
                Step::EnterScope => {
                    self.doubts.has_met_scope |= WANTS == FILTERED;
                    left.bind_definitions(store.definitions(x))
                        | right.bind_definitions(store.definitions(y))
                }
            };
            let levels = left.levels().max(right.levels());
            left.pad_to(levels);
            right.pad_to(levels);
            self.scopes.open(levels, shadows || WANTS == ORDER && self.has_unnumbered());
        }
        Ok(DONE)
    }

    #[inline(always)]
    fn unbind(&mut self) {
        let (levels, [left, right]) = (self.scopes.close(), &mut *self.sides);
        left.unbind_to(levels);
        right.unbind_to(levels);
    }

    #[inline]
    fn finish(&mut self) {
        match self.frames.pop().expect("a frame is left") {
            PairFrame::Run(_)
            | PairFrame::Arguments(..)
            | PairFrame::Steps(..)
            | PairFrame::Unbind => {
                unreachable!("the loop deals with these")
            }
            PairFrame::EndShared(ids, outer) => {
                let stamp = self.scopes.end(outer);
                self.sharing.get_or_insert_default().proofs.record(ids, stamp, &self.scopes);
            }
            PairFrame::EndOpenTypes(identities) => {
                for (side, identity) in self.sides.iter_mut().zip(identities) {
                    side.expanding.remove(&identity);
                }
            }
            PairFrame::LeaveTrail => drop(self.trail.pop()),
        }
    }
}
