//! The fold over one term, behind the hash, the fingerprint and the list of free variables.
//!
//! A large cell is digested on its own and enters its parent as a summary, so that a shared one can
//! be remembered. A bound variable is spelled by its binder's height, which is counted from below,
//! so a subterm's summary does not depend on how deep it sits.
//!
//! Heights alone leave terms whose subterms are met under exponentially many spellings. So a bushy
//! cell is cut off from its context: it is digested with its free variables spelled by position,
//! followed by what they refer to. Equal terms are bushy in the same places.

use bumpalo::Bump;
use hashbrown::HashMap;

use super::free_lists::{MIN_BUSHINESS, is_bushy};
use super::scopes::{Reach, Stamp};
use super::ties::settle_ties;
use super::{Bindings, FreeLists, Name, Rewalks, Scopes, WALKS_BEFORE_LISTING, reuse};
use crate::Result;
use crate::build::Hole;
use crate::schema::{Modes, Site, Step};
use crate::store::{Cell, Id, Store, Tag, Who, flag};

/// How a digest writes a name: a class and a value. Part of the fingerprint format.
pub(crate) type Spelling = (u32, u64);

const LEXICAL: u32 = 0;
const SCOPED: u32 = 1;
const POSITIONAL: u32 = 2;
const NUMBERED: u32 = 3;
const IDENTITY: u32 = 4;
const OWN_TYPE: u32 = 5;
const CLASS_BITS: u32 = 3;

/// What a fold computes.
pub(crate) trait Digest {
    type Summary: Copy;
    /// A name, ready to be written.
    type Spelled: Copy + Eq + std::hash::Hash;
    /// See [`is_bushy`]. A cut costs a second walk, so a quick digest should make fewer.
    const BUSHINESS: u64;
    /// Whether it needs no more of a small cell than the names and tensors in it.
    const SKIPS_STRUCTURE: bool;

    /// Whether to read a cell that has no variable in it, or a variable's plain type.
    fn reads_plain(&mut self, store: &Store, id: Id) -> bool;
    fn immediate(&mut self, id: Id);
    /// Writes all of a cell but its children.
    fn cell(&mut self, store: &Store, id: Id, cell: Cell<'_>) -> Result<()>;
    /// Writes a variable whose type is open. `is_read` says whether a summary of it follows.
    fn open_typed(&mut self, store: &Store, id: Id, is_read: bool) -> Result<()>;
    fn spell(spelling: Spelling) -> Self::Spelled;
    fn name(&mut self, name: Self::Spelled);
    /// Meets a free variable that matches only itself.
    fn free_by_identity(&mut self, store: &Store, id: Id) -> Result<()>;
    /// Starts a summary, and returns what [`Digest::end`] needs to resume the outer one.
    fn begin(&mut self) -> u64;
    fn end(&mut self, outer: u64) -> Self::Summary;
    fn absorb(&mut self, summary: Self::Summary);
}

/// Feeds a term to a digest. Calls `on_free` with its free variables and dag nodes, in order.
pub(crate) fn fold<D: Digest>(
    store: &Store,
    bindings: &mut Bindings,
    root: Id,
    map_free_vars: bool,
    digest: &mut D,
    on_free: impl FnOnce(&[Id]),
) -> Result<()> {
    const { assert!(D::BUSHINESS >= MIN_BUSHINESS) };
    bindings.start(store);
    let (roots, reordered) = ([root], Bump::new());
    let spare = &mut bindings.spare;
    let (groups, spellings, frames) =
        (reuse(&mut spare.groups), reuse(&mut spare.spellings), reuse(&mut spare.fold_frames));
    let mut walk = Fold {
        store,
        reordered: &reordered,
        bindings,
        digest,
        root,
        map_free_vars,
        scopes: Scopes::new(groups),
        spellings,
        frames,
        shared: HashMap::new(),
        measuring: Vec::new(),
        lists: FreeLists::default(),
        by_spelling: HashMap::new(),
        spelling_keys: Vec::new(),
        rewalks: Rewalks::default(),
    };
    let result = walk.run(&roots);
    let spare = &mut walk.bindings.spare;
    (spare.groups, spare.spellings, spare.fold_frames) =
        (reuse(&mut walk.scopes.groups), reuse(&mut walk.spellings), reuse(&mut walk.frames));
    on_free(&bindings.free);
    bindings.finish(store);
    result
}

/// Children that are still to be read.
type Run<'a> = (&'a [Id], Modes);

const DONE: Run<'static> = (&[], Modes::USES);

pub(super) enum Frame<'a> {
    Run(Run<'a>),
    Holes(&'a [u32]),
    /// The steps of a cell, from this one on.
    Steps(Id, u32),
    Unbind,
    EndLarge(u64),
    EndShared(u64, Id),
    EndSpelled(u64),
    EndOpenType(u32),
}

struct Shared<S> {
    /// The summary, what it rests on, and how many open types were being read.
    last: Option<(S, Stamp, u32)>,
    walks: u32,
}

/// A cell, how many open types are being read, and how its free variables are spelled.
type SpellingKey<D> = (Id, u32, Vec<<D as Digest>::Spelled>);

struct Fold<'a, 'b, D: Digest> {
    store: &'a Store,
    reordered: &'a Bump,
    bindings: &'b mut Bindings,
    digest: &'b mut D,
    root: Id,
    map_free_vars: bool,
    scopes: Scopes,
    /// By level, less one.
    spellings: Vec<D::Spelled>,
    frames: Vec<Frame<'a>>,
    shared: HashMap<Id, Shared<D::Summary>>,
    /// One for each `EndShared` frame.
    measuring: Vec<Reach>,
    lists: FreeLists,
    by_spelling: HashMap<SpellingKey<D>, D::Summary>,
    /// One for each `EndSpelled` frame.
    spelling_keys: Vec<SpellingKey<D>>,
    rewalks: Rewalks,
}

impl<'a, D: Digest> Fold<'a, '_, D> {
    fn run(&mut self, root: &'a [Id]) -> Result<()> {
        let store = self.store;
        let (mut rest, mut modes) = (root, Modes::USES);
        loop {
            while let Some((&id, after)) = rest.split_first() {
                rest = after;
                let mut site = modes.next();
                match id.tag() {
                    Tag::Immediate => {
                        self.digest.immediate(id);
                        continue;
                    }
                    Tag::Plain if !self.digest.reads_plain(store, id) => continue,
                    _ => {}
                }
                let cell = store.cell(id);
                if id.tag() == Tag::Named {
                    let is_first =
                        site != Site::Binder && self.write_name(|| id, cell.who(), site)?;
                    if cell.has(flag::OPEN_TYPE) {
                        self.suspend((rest, modes));
                        (rest, modes) = self.enter_open_type(id, site, is_first)?;
                        continue;
                    }
                    if !cell.who().is_dag() && !self.digest.reads_plain(store, id) {
                        continue;
                    }
                    site = Site::Use;
                }
                self.suspend((rest, modes));
                (rest, modes) = if !cell.is_large() {
                    self.enter(id, cell, site)?
                } else if site == Site::Use && (cell.has(flag::SHARED) || id.tag() == Tag::Named) {
                    // A variable can recur through a shared parent that is too small to remember.
                    self.enter_shared(id, cell)?
                } else {
                    self.frames.push(Frame::EndLarge(self.digest.begin()));
                    self.enter_large(id, cell, site)?
                };
            }
            (rest, modes) = match self.frames.pop() {
                None => return Ok(()),
                Some(Frame::Run(run)) => run,
                Some(Frame::Holes(holes)) => self.fill_holes(holes)?,
                Some(Frame::Steps(id, next)) => self.take_steps(id, store.cell(id), next as usize),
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

    /// Returns whether this is the first occurrence of a free variable.
    #[inline(always)]
    fn write_name(&mut self, id: impl Fn() -> Id, who: Who, site: Site) -> Result<bool> {
        let (name, is_first) = self.spell(id, who, site)?;
        self.digest.name(name);
        Ok(is_first)
    }

    #[inline(always)]
    fn spell(&mut self, id: impl Fn() -> Id, who: Who, site: Site) -> Result<(D::Spelled, bool)> {
        let level = self.bindings.level(who, site);
        self.scopes.note_use(level);
        if level != 0 {
            return Ok((self.spellings[level as usize - 1], false));
        }
        let (name, is_first) = self.bindings.name_free(self.store, id(), who, self.map_free_vars);
        let spelling = match name {
            Name::Identity(key) => {
                self.digest.free_by_identity(self.store, id())?;
                (IDENTITY, key)
            }
            Name::Numbered(number) | Name::Bound(number) => (NUMBERED, number.into()),
        };
        Ok((D::spell(spelling), is_first))
    }

    #[inline(always)]
    fn enter(&mut self, id: Id, cell: Cell<'a>, site: Site) -> Result<Run<'a>> {
        self.digest.cell(self.store, id, cell)?;
        if D::SKIPS_STRUCTURE && cell.has(flag::HAS_OUTLINE) && site == Site::Use {
            return self.fill_holes(self.store.outline(cell).0);
        }
        if !cell.has(flag::SPECIAL) {
            return Ok((cell.children(), Modes::all(site)));
        }
        let schema = self.store.schema_of(cell);
        match &schema.steps[..] {
            [Step::Visit(_, modes)] => Ok((cell.children(), *modes)),
            [_, ..] => Ok(self.take_steps(id, cell, 0)),
            [] if schema.form.is_unordered() => self.settle(cell),
            [] => Ok(DONE),
        }
    }

    /// Writes an outline's variables, up to the first hole that needs a visit.
    fn fill_holes(&mut self, mut holes: &'a [u32]) -> Result<Run<'a>> {
        let store = self.store;
        while let Some((&word, after)) = holes.split_first() {
            let hole = Hole(word);
            holes = after;
            if let Some(who) = hole.variable() {
                self.write_name(|| *store.identities.original(who), who, hole.site())?;
                continue;
            }
            let value: &[Id] = bytemuck::cast_slice(&after[..1]);
            holes = &after[1..];
            if value[0].is_open() || self.digest.reads_plain(store, value[0]) {
                self.frames.extend((!holes.is_empty()).then_some(Frame::Holes(holes)));
                return Ok((value, Modes::all(hole.site())));
            }
        }
        Ok(DONE)
    }

    #[cold]
    fn settle(&mut self, cell: Cell<'a>) -> Result<Run<'a>> {
        let context = (&*self.bindings, &mut self.scopes, &mut self.lists);
        let slots = settle_ties(self.store, cell, context, self.map_free_vars)?;
        let children = slots.iter().map(|&slot| cell.children()[slot]);
        Ok((self.reordered.alloc_slice_fill_iter(children), Modes::USES))
    }

    #[inline]
    fn take_steps(&mut self, id: Id, cell: Cell<'a>, from: usize) -> Run<'a> {
        let store = self.store;
        let steps = &store.schema_of(cell).steps;
        for (index, step) in steps.iter().enumerate().skip(from) {
            match step {
                Step::Visit(slots, modes) => {
                    match steps[index + 1..] {
                        [] => {}
                        [Step::Unbind] => self.frames.push(Frame::Unbind),
                        _ => self.frames.push(Frame::Steps(id, index as u32 + 1)),
                    }
                    return (&cell.children()[slots.clone()], *modes);
                }
                Step::Bind(slots) => {
                    let shadows = self.bindings.bind_fields(store, cell.children(), slots);
                    self.open_group(LEXICAL, store.nesting(cell).height, shadows);
                }
                Step::EnterScope => {
                    let shadows = self.bindings.bind_definitions(store.definitions(cell));
                    self.open_group(SCOPED, store.nesting(cell).height, shadows);
                }
                Step::Unbind => self.finish(Frame::Unbind),
            }
        }
        DONE
    }

    /// Heights start again inside an open type, so its depth is part of a spelling.
    #[inline]
    fn open_group(&mut self, class: u32, height: u32, shadows: bool) {
        let class = class | self.type_depth() << CLASS_BITS;
        let count = (self.bindings.levels() - self.spellings.len()) as u64;
        self.spellings
            .extend((0..count).map(|index| D::spell((class, u64::from(height) << 32 | index))));
        self.scopes.open(self.spellings.len(), shadows);
    }

    #[inline]
    fn type_depth(&self) -> u32 {
        self.bindings.expanding.len() as u32
    }

    #[cold]
    fn enter_open_type(&mut self, id: Id, site: Site, is_first: bool) -> Result<Run<'a>> {
        let cell = self.store.cell(id);
        let mut is_read = site != Site::Use || is_first;
        if is_first {
            self.scopes.note_unrepeatable();
        }
        if is_read && let Some(position) = self.bindings.begin_expanding(cell.who()) {
            self.scopes.note_unrepeatable();
            self.rewalks.spend(self.shared.len() + self.bindings.levels())?;
            self.digest.name(D::spell((OWN_TYPE, u64::from(self.type_depth()) - position as u64)));
            is_read = false;
        }
        self.digest.open_typed(self.store, id, is_read)?;
        if !is_read {
            return Ok(DONE);
        }
        self.frames.push(Frame::EndOpenType(cell.who().index()));
        // Any number of sites may read the type, even if the variable has one parent.
        self.enter_shared(id, cell)
    }

    #[inline(always)]
    fn enter_large(&mut self, id: Id, cell: Cell<'a>, site: Site) -> Result<Run<'a>> {
        if self.is_cut(id, cell) { self.cut(id, cell) } else { self.enter(id, cell, site) }
    }

    #[inline(always)]
    fn is_cut(&self, id: Id, cell: Cell<'_>) -> bool {
        is_bushy(self.store, cell, D::BUSHINESS) && !cell.has(flag::CONTEXTUAL) && id != self.root
    }

    fn enter_shared(&mut self, id: Id, cell: Cell<'a>) -> Result<Run<'a>> {
        let depth = self.type_depth();
        let shared = self.shared.entry(id).or_insert(Shared { last: None, walks: 0 });
        if let Some((summary, stamp, then)) = shared.last
            && (then == depth || !cell.has(flag::HAS_BINDER | flag::CONTEXTUAL))
            && self.scopes.holds(stamp)
        {
            self.scopes.rely_on(stamp);
            self.digest.absorb(summary);
            return Ok(DONE);
        }
        shared.walks = shared.walks.saturating_add(1);
        let keeps_returning = shared.walks > WALKS_BEFORE_LISTING && !self.is_cut(id, cell);
        self.measuring.push(self.scopes.begin());
        if keeps_returning && !cell.has(flag::CONTEXTUAL) {
            let key = (id, depth, self.spell_free(id)?);
            if let Some(&summary) = self.by_spelling.get(&key) {
                self.remember(id, summary);
                return Ok(DONE);
            }
            self.spelling_keys.push(key);
        }
        if keeps_returning {
            self.rewalks.spend(self.shared.len())?;
        }
        self.frames.push(Frame::EndShared(self.digest.begin(), id));
        self.enter_large(id, cell, Site::Use)
    }

    fn spell_free(&mut self, id: Id) -> Result<Vec<D::Spelled>> {
        let (store, list) = (self.store, self.lists.of(self.store, id)?);
        list.iter()
            .map(|&(id, site)| Ok(self.spell(|| id, store.cell(id).who(), site)?.0))
            .collect()
    }

    #[cold]
    fn cut(&mut self, id: Id, cell: Cell<'a>) -> Result<Run<'a>> {
        self.spell_free(id)?.into_iter().for_each(|spelling| self.digest.name(spelling));
        let key = (id, self.type_depth(), Vec::new());
        if let Some(&summary) = self.by_spelling.get(&key) {
            self.digest.absorb(summary);
            return Ok(DONE);
        }
        self.spelling_keys.push(key);
        self.frames.extend([Frame::EndSpelled(self.digest.begin()), Frame::Unbind]);
        for &(free, site) in &*self.lists.of(self.store, id)? {
            let identity = self.store.cell(free).who().index();
            self.bindings.bind(identity, site == Site::Use, site == Site::Definition);
        }
        self.open_group(POSITIONAL, 0, true);
        self.enter(id, cell, Site::Use)
    }

    #[inline(always)]
    fn finish(&mut self, frame: Frame<'a>) {
        match frame {
            Frame::Run(_) | Frame::Holes(_) | Frame::Steps(..) => {
                unreachable!("these are resumed, not finished")
            }
            Frame::Unbind => {
                let levels = self.scopes.close();
                self.bindings.unbind_to(levels);
                self.spellings.truncate(levels);
            }
            Frame::EndLarge(outer) => {
                let summary = self.digest.end(outer);
                self.digest.absorb(summary);
            }
            Frame::EndShared(outer, id) => {
                let summary = self.digest.end(outer);
                if let Some(key) = self.spelling_keys.pop_if(|key| key.0 == id) {
                    self.by_spelling.insert(key, summary);
                }
                self.remember(id, summary);
            }
            Frame::EndSpelled(outer) => {
                let summary = self.digest.end(outer);
                self.by_spelling.extend(self.spelling_keys.pop().map(|key| (key, summary)));
                self.digest.absorb(summary);
            }
            Frame::EndOpenType(identity) => drop(self.bindings.expanding.remove(&identity)),
        }
    }

    fn remember(&mut self, id: Id, summary: D::Summary) {
        let outer = self.measuring.pop().expect("each measure is ended once");
        let last = self.scopes.end(outer).map(|stamp| (summary, stamp, self.type_depth()));
        self.shared.entry(id).and_modify(|shared| shared.last = last);
        self.digest.absorb(summary);
    }
}
