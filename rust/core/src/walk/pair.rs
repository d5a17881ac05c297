//! The three-way walk over two terms, behind equality, order and mismatches.
//!
//! It reads both terms in step and stops at the first difference. Hashes are only ever used to
//! stop early: two values are equal when every part of them has been compared.

use std::cmp::Ordering;

use bumpalo::Bump;
use hashbrown::HashMap;

use super::order::{order_scalars, order_unlike};
use super::proofs::Proofs;
use super::scopes::Reach;
use super::ties::settle_ties;
use super::{Bindings, FreeLists, Name, Rewalks, Scopes, WALKS_BEFORE_LISTING, reuse};
use crate::build::Hole;
use crate::schema::{Modes, Site, Step};
use crate::store::{Cell, Id, Store, Tag, flag};
use crate::{Arena, Difference, Error, Form, Kind, Options, TensorWork};

/// Why a walk ended before the end of the terms.
pub(crate) enum Stop {
    /// With `WANTS == EQUALITY` the order only says that the terms differ.
    Differ(Ordering, Difference),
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

/// Each pair of values from the roots down to a difference, with its position in the pair above.
pub(crate) type Trail = Vec<([Id; 2], [usize; 2])>;

/// Compares two terms. With `WANTS == PATH`, leaves the way to the difference in `trail`.
#[inline]
pub(crate) fn walk_pair<const WANTS: u8>(
    arena: &mut Arena,
    roots: [Id; 2],
    options: Options,
    trail: &mut Trail,
) -> Walked {
    let Arena { store, bindings, work, .. } = arena;
    Pair::<WANTS>::walk(store, bindings, work, roots, (options, false), trail)
}

/// Orders two items of a map or set, as far as no context can change it. Never refuses.
pub(crate) fn compare_isolated(
    arena: &mut Arena,
    a: Id,
    b: Id,
    skip_tensor_content: bool,
) -> Ordering {
    let Arena { store, bindings, .. } = arena;
    let is_scalar =
        |id: Id| id.is_immediate() || store.schema_of(store.cell(id)).form == Form::Scalar;
    if a == b {
        return Ordering::Equal;
    } else if is_scalar(a) && is_scalar(b) {
        let alike = !a.is_immediate()
            && !b.is_immediate()
            && store.cell(a).schema() == store.cell(b).schema();
        return if alike { order_scalars(store, a, b) } else { order_unlike(store, a, b) };
    }
    let options = (Options { map_free_vars: true, skip_tensor_content }, true);
    let work = &mut TensorWork::default();
    match Pair::<ORDER>::walk(store, bindings, work, [a, b], options, &mut Trail::new()) {
        Ok(()) => Ordering::Equal,
        Err(Stop::Differ(order, _)) => order,
        Err(Stop::Refused(error)) => unreachable!("an isolated walk has no limits: {error}"),
    }
}

/// Children that are still to be compared. The slices have the same length.
type Run<'a> = (&'a [Id], &'a [Id], Modes);

const DONE: Run<'static> = (&[], &[], Modes::USES);

pub(super) enum Frame<'a> {
    Run(Run<'a>),
    Holes(&'a [u32], &'a [u32]),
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
    scopes: Scopes,
    frames: Vec<Frame<'a>>,
    /// Holes that were lately compared, such as the types that many operations share. Had they
    /// differed the walk would have ended, so if they have no variables they are equal.
    plain_pairs: [[u32; 2]; 16],
    /// Made when first needed, which keeps a walk of small terms quick to start.
    sharing: Option<Box<Sharing>>,
}

#[derive(Default)]
struct Sharing {
    proofs: Proofs,
    lists: FreeLists,
    rewalks: Rewalks,
    /// For a path: the slot that each settled child was copied from, by the address of the copy.
    settled_slots: HashMap<*const Id, usize>,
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
        (options, isolated): (Options, bool),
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
            scopes,
            frames,
            plain_pairs: [[0; 2]; 16],
            sharing: None,
        };
        let result = walk.run((&roots[..1], &roots[1..], Modes::USES));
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
                let cells = [store.cell(a), store.cell(b)];
                let [x, y] = cells;
                if x.schema() != y.schema() {
                    return Err(self.unlike(a, b));
                }
                if WANTS == EQUALITY && x.hash != y.hash {
                    return Err(Stop::Differ(Ordering::Less, Difference::Value));
                }
                if a.tag() == Tag::Named {
                    let is_first =
                        site != Site::Binder && self.compare_names([a, b], cells, site)?;
                    if (x.bits | y.bits) & flag::OPEN_TYPE != 0 {
                        self.suspend((left, right, modes));
                        (left, right, modes) = self.enter_open_types([a, b], site, is_first)?;
                        continue;
                    }
                    if !x.who().is_dag() && self.types_are_known_equal([a, b], cells, site) {
                        continue;
                    }
                    site = Site::Use;
                }
                self.suspend((left, right, modes));
                let is_shared = (x.bits | y.bits) & flag::SHARED != 0;
                (left, right, modes) =
                    if is_shared && x.is_large() && y.is_large() && site == Site::Use {
                        self.enter_shared([a, b], cells)?
                    } else {
                        self.enter([a, b], cells, site)?
                    };
            }
            (left, right, modes) = match self.frames.pop() {
                None => return Ok(()),
                Some(Frame::Run(run)) => run,
                Some(Frame::Holes(left, right)) => self.fill_holes(left, right),
                Some(Frame::Steps(ids, next)) => {
                    self.take_steps(ids, ids.map(|id| store.cell(id)), next as usize)
                }
                Some(frame) => {
                    self.finish(frame);
                    DONE
                }
            };
        }
    }

    #[inline(always)]
    fn suspend(&mut self, run: Run<'a>) {
        if !run.0.is_empty() {
            self.frames.push(Frame::Run(run));
        }
    }

    #[cold]
    fn unlike(&self, a: Id, b: Id) -> Stop {
        Stop::Differ(order_unlike(self.store, a, b), Difference::Value)
    }

    fn sharing(&mut self) -> &mut Sharing {
        let sharing = self.sharing.get_or_insert_default();
        sharing.lists.unlimited = self.isolated;
        sharing
    }

    fn extend_trail(&mut self, children: [&Id; 2]) {
        let position = |side: usize| {
            let (parents, _) = self.trail.last()?;
            let siblings = self.store.cell(parents[side]).children();
            let address = std::ptr::from_ref(children[side]);
            match siblings.as_ptr_range().contains(&address) {
                true => Some((address.addr() - siblings.as_ptr().addr()) / size_of::<Id>()),
                false => self.sharing.as_ref()?.settled_slots.get(&address).copied(),
            }
        };
        let positions = [0, 1].map(|side| position(side).unwrap_or(0));
        self.trail.push((children.map(|id| *id), positions));
        self.frames.push(Frame::LeaveTrail);
    }

    /// Returns whether this is the first occurrence of two free variables.
    #[inline(always)]
    fn compare_names(&mut self, ids: [Id; 2], cells: [Cell<'_>; 2], site: Site) -> Walked<bool> {
        let levels = [0, 1].map(|side| self.sides[side].level(cells[side].who(), site));
        self.scopes.note_use(levels[0]);
        if levels[0] == levels[1] && levels[0] != 0 {
            return Ok(false);
        }
        let (store, map) = (self.store, self.options.map_free_vars);
        let [(a, first_a), (b, first_b)] = [0, 1].map(|side| match levels[side] {
            0 => self.sides[side].name_free(store, ids[side], cells[side].who(), map),
            level => (Name::Bound(level), false),
        });
        let difference = match (a, b) {
            _ if cells[0].who().is_dag() => Difference::Sharing,
            (Name::Identity(_), Name::Identity(_)) => Difference::FreeVariable,
            _ => Difference::Binding,
        };
        require_equal(a, b, difference)?;
        Ok(first_a || first_b)
    }

    /// A plain type counts at every occurrence, but need not be compared at each.
    #[inline(always)]
    fn types_are_known_equal(
        &mut self,
        [a, b]: [Id; 2],
        [x, y]: [Cell<'_>; 2],
        site: Site,
    ) -> bool {
        match (x.children(), y.children()) {
            ([], _) => true,
            ([left], [right]) if left == right => true,
            _ if site == Site::Binder => false,
            _ => {
                self.sides[0].compare_type_with(x.who(), b)
                    & self.sides[1].compare_type_with(y.who(), a)
            }
        }
    }

    #[cold]
    fn enter_open_types(&mut self, ids: [Id; 2], site: Site, is_first: bool) -> Walked<Run<'a>> {
        let cells = ids.map(|id| self.store.cell(id));
        let [open_a, open_b] = cells.map(|cell| cell.has(flag::OPEN_TYPE));
        require_equal(open_a, open_b, Difference::Value)?;
        if self.isolated || site == Site::Use && !is_first {
            return Ok(DONE);
        }
        let [a, b] = [0, 1].map(|side| self.sides[side].begin_expanding(cells[side].who()));
        require_equal(a, b, Difference::Binding)?;
        if a.is_some() {
            self.scopes.note_unrepeatable();
            let levels = self.sides[0].levels();
            let Sharing { rewalks, proofs, .. } = self.sharing();
            rewalks.spend(proofs.len() + levels)?;
            return Ok(DONE);
        }
        self.frames.push(Frame::EndOpenTypes(cells.map(|cell| cell.who().index())));
        // Any number of sites may read the type, even if the variable has one parent.
        self.enter_shared(ids, cells)
    }

    #[inline(always)]
    fn enter(&mut self, ids: [Id; 2], [x, y]: [Cell<'a>; 2], site: Site) -> Walked<Run<'a>> {
        // An outline reads a variable's type once, which can change which difference is first.
        if WANTS == EQUALITY && x.bits & y.bits & flag::HAS_OUTLINE != 0 && site == Site::Use {
            let [(left, skeleton), (right, other)] = [x, y].map(|cell| self.store.outline(cell));
            if skeleton == other {
                return Ok(self.fill_holes(left, right));
            }
        }
        if (x.bits | y.bits) & flag::SPECIAL == 0 {
            require_equal(x.len, y.len, Difference::Length)?;
            return Ok((x.children(), y.children(), Modes::all(site)));
        }
        match &self.store.schema_of(x).steps[..] {
            [Step::Visit(_, modes)] => Ok((x.children(), y.children(), *modes)),
            [_, ..] => Ok(self.take_steps(ids, [x, y], 0)),
            [] => self.enter_special(ids, [x, y]),
        }
    }

    /// Passes over the holes of two outlines with one skeleton, up to the first that needs a visit.
    fn fill_holes(&mut self, left: &'a [u32], right: &'a [u32]) -> Run<'a> {
        let (store, [ours, theirs]) = (self.store, &*self.sides);
        let slot = |id: u32| (id.wrapping_mul(0x9e37_79b9) >> 28) as usize;
        let mut pairs = left.iter().zip(right);
        while let Some((&a, &b)) = pairs.next() {
            let site = Hole(a).site();
            let values = match (Hole(a).variable(), Hole(b).variable()) {
                (Some(a), Some(b)) => {
                    let level = ours.level(a, site);
                    self.scopes.note_use(level);
                    // Free variables with one number were compared when they were given it.
                    let are_paired = || ours.number(a) == theirs.number(b) && ours.number(a) != 0;
                    if level == theirs.level(b, site) && (level != 0 || are_paired()) {
                        continue;
                    }
                    [a, b].map(|who| store.identities.original(who))
                }
                _ => {
                    let (a, b) = pairs.next().expect("an id follows");
                    if !Id(*a).is_open() && (a == b || self.plain_pairs[slot(*a)] == [*a, *b]) {
                        continue;
                    }
                    self.plain_pairs[slot(*a)] = [*a, *b];
                    [a, b].map(bytemuck::cast_ref)
                }
            };
            if pairs.len() > 0 {
                let done = left.len() - pairs.len();
                self.frames.push(Frame::Holes(&left[done..], &right[done..]));
            }
            let [a, b] = values.map(std::slice::from_ref);
            return (a, b, Modes::all(site));
        }
        DONE
    }

    fn enter_special(&mut self, [a, b]: [Id; 2], cells @ [x, y]: [Cell<'a>; 2]) -> Walked<Run<'a>> {
        let store = self.store;
        let schema = store.schema_of(x);
        match schema.form {
            Form::Scalar => {
                require_equal(order_scalars(store, a, b), Ordering::Equal, Difference::Value)?
            }
            Form::Tensor => {
                let (a, b) = (store.tensor(x), store.tensor(y));
                if !a.shares_type_with(b) {
                    require_equal(a.type_key(), b.type_key(), Difference::TensorType)?;
                }
                if !self.options.skip_tensor_content
                    && let Some((order, index)) = self.work.compare(a, b)
                {
                    return Err(Stop::Differ(order, Difference::Element(index)));
                }
            }
            _ if schema.declared.kind == Kind::Singleton => {
                let key = |cell: Cell<'a>| {
                    let name = cell.children().first().map(|&name| store.cell(name).bytes());
                    (name, store.singleton_key(cell))
                };
                require_equal(key(x), key(y), Difference::Identity)?;
            }
            _ => {
                require_equal(x.len, y.len, Difference::Length)?;
                return Ok((self.settle(0, cells)?, self.settle(1, cells)?, Modes::USES));
            }
        }
        Ok(DONE)
    }

    fn settle(&mut self, side: usize, cells: [Cell<'a>; 2]) -> Walked<&'a [Id]> {
        if self.isolated || !cells[side].has(flag::SPECIAL) {
            return Ok(cells[side].children());
        }
        let Sharing { lists, settled_slots, .. } = &mut **self.sharing.get_or_insert_default();
        let context = (&self.sides[side], &mut self.scopes, lists);
        let slots = settle_ties(self.store, cells[side], context, self.options.map_free_vars)?;
        let children = slots.iter().map(|&slot| cells[side].children()[slot]);
        let children = &*self.reordered.alloc_slice_fill_iter(children);
        if WANTS == PATH {
            settled_slots.extend(children.iter().map(std::ptr::from_ref).zip(slots));
        }
        Ok(children)
    }

    #[inline]
    fn take_steps(&mut self, ids: [Id; 2], [x, y]: [Cell<'a>; 2], from: usize) -> Run<'a> {
        let store = self.store;
        let steps = &store.schema_of(x).steps;
        for (index, step) in steps.iter().enumerate().skip(from) {
            let [left, right] = &mut *self.sides;
            let shadows = match step {
                Step::Visit(slots, modes) => {
                    match steps[index + 1..] {
                        [] => {}
                        [Step::Unbind] => self.frames.push(Frame::Unbind),
                        _ => self.frames.push(Frame::Steps(ids, index as u32 + 1)),
                    }
                    return (&x.children()[slots.clone()], &y.children()[slots.clone()], *modes);
                }
                Step::Unbind => {
                    self.finish(Frame::Unbind);
                    continue;
                }
                Step::Bind(slots) => {
                    left.bind_fields(store, x.children(), slots)
                        | right.bind_fields(store, y.children(), slots)
                }
                Step::EnterScope => {
                    left.bind_definitions(store.definitions(x))
                        | right.bind_definitions(store.definitions(y))
                }
            };
            let levels = left.levels().max(right.levels());
            left.pad_to(levels);
            right.pad_to(levels);
            self.scopes.open(levels, shadows);
        }
        DONE
    }

    fn enter_shared(&mut self, ids: [Id; 2], cells: [Cell<'a>; 2]) -> Walked<Run<'a>> {
        let proofs = &mut self.sharing.get_or_insert_default().proofs;
        let Some(walks) = proofs.walks_unless_equal(ids, &mut self.scopes) else { return Ok(DONE) };
        self.frames.push(Frame::EndShared(ids, self.scopes.begin()));
        if walks > WALKS_BEFORE_LISTING {
            let has_lists = self.isolated || !cells.iter().any(|cell| cell.has(flag::CONTEXTUAL));
            if has_lists
                && self.sharing().proofs.have_one_shape(ids)
                && self.free_lists_match(ids)?
            {
                return Ok(DONE);
            }
            if !self.isolated {
                let Sharing { rewalks, proofs, .. } = self.sharing();
                rewalks.spend(proofs.len())?;
            }
        }
        self.enter(ids, cells, Site::Use)
    }

    /// On a mismatch, the walk that follows meets the same one and can say where it is.
    fn free_lists_match(&mut self, [a, b]: [Id; 2]) -> Walked<bool> {
        let store = self.store;
        let lists = &mut self.sharing().lists;
        let (left, right) = (lists.of(store, a)?, lists.of(store, b)?);
        Ok(left.iter().zip(&*right).all(|(&(a, site), &(b, _))| {
            self.compare_names([a, b], [store.cell(a), store.cell(b)], site).is_ok()
        }))
    }

    #[inline(always)]
    fn finish(&mut self, frame: Frame<'a>) {
        match frame {
            Frame::Run(_) | Frame::Holes(..) | Frame::Steps(..) => {
                unreachable!("these are resumed, not finished")
            }
            Frame::Unbind => {
                let levels = self.scopes.close();
                self.sides.iter_mut().for_each(|side| side.unbind_to(levels));
            }
            Frame::EndShared(ids, outer) => {
                let stamp = self.scopes.end(outer);
                self.sharing.get_or_insert_default().proofs.record(ids, stamp, &self.scopes);
            }
            Frame::EndOpenTypes(identities) => {
                for (side, identity) in self.sides.iter_mut().zip(identities) {
                    side.expanding.remove(&identity);
                }
            }
            Frame::LeaveTrail => drop(self.trail.pop()),
        }
    }
}
