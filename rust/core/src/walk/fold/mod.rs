//! The fold over one term, behind the hash, the fingerprint and the list of free variables.
//!
//! A large cell is digested on its own and enters its parent as a summary, so that a shared one can
//! be remembered. A bound variable is named by its binder's height, which is counted from below,
//! so a subterm's summary does not depend on how deep it sits.
//!
//! With heights alone, a subterm can still be met under exponentially many namings of its free
//! variables. That takes a binder-dense cell, so such a cell is cut off from its context: it is
//! digested with its free variables named by position, beside a list of what they refer to. Equal
//! terms are cut in the same places.

mod digest;
mod sharing;

use bumpalo::Bump;
use hashbrown::HashMap;

pub(crate) use digest::{CanonicalName, Digest};

use super::bindings::{has_type_of_its_own, type_key};
use super::scopes::Reach;
use super::ties::settle_ties;
use super::{Bindings, FreeLists, Interrupt, Name, Rewalks, Scopes, reuse};
use crate::Result;
use crate::build::{Argument, Bracket};
use crate::schema::{Modes, Site, Step};
use crate::store::{Cell, Id, Store, Tag, Who, flag};
use digest::{CLASS_BITS, IDENTITY, LEXICAL, NUMBERED, OWN_TYPE, SCOPED};
use sharing::{MemoKey, Shared};

/// Feeds a term to a digest. Calls `on_free` with its free variables and dag nodes, in order.
pub(crate) fn fold<D: Digest>(
    (store, bindings, interrupt): (&Store, &mut Bindings, Interrupt),
    root: Id,
    map_free_vars: bool,
    digest: &mut D,
    on_free: impl FnOnce(&[Id]),
) -> Result<()> {
    bindings.start(store);
    let (roots, reordered) = ([root], Bump::new());
    let spare = &mut bindings.spare;
    let (groups, bound_names, frames) =
        (reuse(&mut spare.groups), reuse(&mut spare.bound_names), reuse(&mut spare.fold_frames));
    let mut walk = Fold {
        store,
        reordered: &reordered,
        bindings,
        digest,
        root,
        map_free_vars,
        interrupt,
        scopes: Scopes::new(groups),
        bound_names,
        frames,
        shared: HashMap::new(),
        measuring: Vec::new(),
        lists: FreeLists::default(),
        by_free_names: HashMap::new(),
        memo_keys: Vec::new(),
        rewalks: Rewalks::default(),
    };
    let result = walk.run(&roots);
    let spare = &mut walk.bindings.spare;
    (spare.groups, spare.bound_names, spare.fold_frames) =
        (reuse(&mut walk.scopes.groups), reuse(&mut walk.bound_names), reuse(&mut walk.frames));
    on_free(&bindings.free);
    bindings.finish(store);
    result
}

/// Children that are still to be read.
type Run<'a> = (&'a [Id], Modes);

const DONE: Run<'static> = (&[], Modes::USES);

#[derive(Clone, Copy)]
pub(in crate::walk) enum FoldFrame<'a> {
    Run(Run<'a>),
    Arguments(&'a [u32]),
    /// The steps of a cell, from this one on.
    Steps(Id, u32),
    Unbind,
    EndLarge(u64),
    EndShared(u64, Id),
    EndCut(u64),
    EndOpenType(u32),
}

struct Fold<'a, 'b, D: Digest> {
    store: &'a Store,
    reordered: &'a Bump,
    bindings: &'b mut Bindings,
    digest: &'b mut D,
    root: Id,
    map_free_vars: bool,
    interrupt: Interrupt,
    scopes: Scopes,
    /// The name of each bound variable, at its level less one.
    bound_names: Vec<D::EncodedName>,
    frames: Vec<FoldFrame<'a>>,
    shared: HashMap<Id, Shared<D::Summary>>,
    /// One for each `EndShared` frame.
    measuring: Vec<Reach>,
    lists: FreeLists,
    by_free_names: HashMap<MemoKey<D>, D::Summary>,
    /// One for each `EndCut` frame.
    memo_keys: Vec<MemoKey<D>>,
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
                self.interrupt.tick()?;
                cell.read_ahead(1);
                self.suspend((rest, modes));
                (rest, modes) = if !cell.is_large() {
                    self.enter(id, cell, site)?
                } else if site == Site::Use && (cell.has(flag::SHARED) || id.tag() == Tag::Named) {
                    // A variable can recur through a shared parent that is too small to remember.
                    self.enter_shared(id, cell)?
                } else {
                    self.frames.push(FoldFrame::EndLarge(self.digest.begin()));
                    self.enter_large(id, cell, site)?
                };
            }
            // Read in place: copying a frame that was just written stalls the processor.
            let Some(top) = self.frames.len().checked_sub(1) else { return Ok(()) };
            match self.frames[top] {
                FoldFrame::Run((ids, sites)) => {
                    self.frames.truncate(top);
                    (rest, modes) = (ids, sites);
                }
                FoldFrame::Arguments(arguments) => {
                    self.frames.truncate(top);
                    (rest, modes) = self.digest_arguments(arguments)?;
                }
                FoldFrame::Steps(id, next) => {
                    self.frames.truncate(top);
                    (rest, modes) = self.take_steps(id, store.cell(id), next as usize);
                }
                _ => {
                    self.interrupt.tick()?;
                    self.finish_top();
                }
            }
        }
    }

    #[inline(always)]
    fn suspend(&mut self, run: Run<'a>) {
        if !run.0.is_empty() {
            self.frames.push(FoldFrame::Run(run));
        }
    }

    /// Returns whether this is the first occurrence of a free variable.
    #[inline(always)]
    fn write_name(&mut self, id: impl Fn() -> Id, who: Who, site: Site) -> Result<bool> {
        let (name, is_first) = self.resolve(id, who, site)?;
        self.digest.name(name);
        Ok(is_first)
    }

    #[inline(always)]
    fn resolve(
        &mut self,
        id: impl Fn() -> Id,
        who: Who,
        site: Site,
    ) -> Result<(D::EncodedName, bool)> {
        let level = self.bindings.level(who, site);
        self.scopes.note_use(level);
        if level != 0 {
            return Ok((self.bound_names[level as usize - 1], false));
        }
        let (name, is_first) = self.bindings.name_free(self.store, id(), who, self.map_free_vars);
        let canonical = match name {
            Name::Identity(key) => {
                self.digest.free_by_identity(self.store, id())?;
                (IDENTITY, key)
            }
            Name::Numbered(number) | Name::Bound(number) => (NUMBERED, number.into()),
        };
        Ok((D::encode_name(canonical), is_first))
    }

    #[inline(always)]
    fn enter(&mut self, id: Id, cell: Cell<'a>, site: Site) -> Result<Run<'a>> {
        self.digest.cell(self.store, id, cell)?;
        if D::SKIPS_STRUCTURE && self.store.reads_flatterm(cell.bits) && site == Site::Use {
            return self.digest_arguments(self.store.flatterm(cell).0);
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

    /// Writes a flatterm's variables, up to the first argument that needs a visit.
    fn digest_arguments(&mut self, mut arguments: &'a [u32]) -> Result<Run<'a>> {
        let store = self.store;
        while let Some((&word, after)) = arguments.split_first() {
            let argument = Argument(word);
            arguments = after;
            if let Some(who) = argument.variable() {
                self.write_name(|| *store.identities.original(who), who, argument.site())?;
                continue;
            }
            if let Some(bracket) = argument.bracket() {
                self.pass_bracket(bracket);
                continue;
            }
            let value: &[Id] = bytemuck::cast_slice(&after[..1]);
            arguments = &after[1..];
            if value[0].is_open() || self.digest.reads_plain(store, value[0]) {
                self.frames
                    .extend((!arguments.is_empty()).then_some(FoldFrame::Arguments(arguments)));
                return Ok((value, Modes::all(argument.site())));
            }
        }
        Ok(DONE)
    }

    /// Gives a large cell inside a flatterm the summary that a visit would.
    #[inline]
    fn pass_bracket(&mut self, Bracket { is_closing, is_plain }: Bracket) {
        if is_plain && !self.digest.reads_tensors() {
            return;
        }
        if is_closing {
            self.finish_top();
        } else {
            self.frames.push(FoldFrame::EndLarge(self.digest.begin()));
        }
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
                        [Step::Unbind] => self.frames.push(FoldFrame::Unbind),
                        _ => self.frames.push(FoldFrame::Steps(id, index as u32 + 1)),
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
                Step::Unbind => self.unbind(),
            }
        }
        DONE
    }

    /// Names the variables that were just bound. Heights start again inside an open type, so a name
    /// also says how many of those it is inside.
    #[inline]
    fn open_group(&mut self, class: u32, height: u32, shadows: bool) {
        let class = class | self.type_depth() << CLASS_BITS;
        let count = (self.bindings.levels() - self.bound_names.len()) as u64;
        self.bound_names.extend(
            (0..count).map(|index| D::encode_name((class, u64::from(height) << 32 | index))),
        );
        self.scopes.open(self.bound_names.len(), shadows);
    }

    #[inline]
    fn type_depth(&self) -> u32 {
        self.bindings.expanding.len() as u32
    }

    #[cold]
    fn enter_open_type(&mut self, id: Id, site: Site, is_first: bool) -> Result<Run<'a>> {
        let (cell, key) = (self.store.cell(id), type_key(self.store, id));
        let mut is_read = site != Site::Use || is_first || has_type_of_its_own(self.store, id);
        if is_first {
            self.scopes.note_unrepeatable();
        }
        if is_read && let Some(position) = self.bindings.begin_expanding(key) {
            self.scopes.note_unrepeatable();
            self.rewalks.spend(self.shared.len() + self.bindings.levels())?;
            self.digest
                .name(D::encode_name((OWN_TYPE, u64::from(self.type_depth()) - position as u64)));
            is_read = false;
        }
        self.digest.open_typed(self.store, id, is_read)?;
        if !is_read {
            return Ok(DONE);
        }
        self.frames.push(FoldFrame::EndOpenType(key));
        // Any number of sites may read the type, even if the variable has one parent.
        self.enter_shared(id, cell)
    }

    #[inline(always)]
    fn unbind(&mut self) {
        let levels = self.scopes.close();
        self.bindings.unbind_to(levels);
        self.bound_names.truncate(levels);
    }

    #[inline(always)]
    fn finish_top(&mut self) {
        let top = self.frames.len() - 1;
        match self.frames[top] {
            FoldFrame::Run(_) | FoldFrame::Arguments(_) | FoldFrame::Steps(..) => {
                unreachable!("these are resumed, not finished")
            }
            FoldFrame::Unbind => self.unbind(),
            FoldFrame::EndLarge(outer) => {
                let summary = self.digest.end(outer);
                self.digest.absorb(summary);
            }
            FoldFrame::EndShared(outer, id) => {
                let summary = self.digest.end(outer);
                if let Some(key) = self.memo_keys.pop_if(|key| key.0 == id) {
                    self.by_free_names.insert(key, summary);
                }
                self.remember(id, summary);
            }
            FoldFrame::EndCut(outer) => {
                let summary = self.digest.end(outer);
                self.by_free_names.extend(self.memo_keys.pop().map(|key| (key, summary)));
                self.digest.absorb(summary);
            }
            FoldFrame::EndOpenType(key) => drop(self.bindings.expanding.remove(&key)),
        }
        self.frames.truncate(top);
    }
}
