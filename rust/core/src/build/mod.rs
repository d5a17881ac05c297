//! Building nodes. Each gets its name-blind hash and its flags here, from its children's alone.

mod commuted;
mod definitions;
mod flatterm;
mod leaves;
mod patterns;
mod records;
mod unordered;
mod valued;

use smallvec::SmallVec;

pub(crate) use flatterm::{Argument, Bracket, Flattener};

use crate::hash::{BlindHasher, immediate_hash};
use crate::schema::Modes;
use crate::store::{Header, Id, Nesting, Store, Tag, flag};
use crate::{Arena, Error, Form, Result, SchemaId, Term};

/// Which variable, dag node or singleton a new node is. Other nodes have no identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Identity {
    /// A new one.
    Fresh,
    /// The same as every other node with this 63-bit key, such as the address of the embedder's
    /// object. The key must not be reused while such a node lives.
    External(u64),
    /// The same as a node that is still alive. Do not use both in one term.
    Same(Existing),
}

/// The identity of a live variable or dag node. See [`View::identity`](crate::View::identity).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Existing {
    pub(crate) index: u32,
    pub(crate) key: u64,
}

type Ids = SmallVec<Id, 16>;

impl Arena {
    /// Builds a record from its fields in declared order, or a collection from its items.
    pub fn node(&mut self, schema: SchemaId, children: &[&Term]) -> Result<Term> {
        let children: SmallVec<Term, 8> = children.iter().map(|term| self.retain(term)).collect();
        self.build(schema, Identity::Fresh, children)
    }

    /// Like [`Arena::node`], for a node that may have an identity and is asked about only once.
    #[inline(always)]
    pub fn transient_node<'a>(
        &mut self,
        schema: SchemaId,
        identity: Identity,
        children: impl IntoIterator<Item = &'a Term>,
    ) -> Result<Term> {
        let mut ids = Ids::new();
        for child in children {
            ids.push(self.store.retain(self.id(child)));
        }
        let id = self.assemble(schema, identity, &ids, false)?;
        Ok(self.term(id))
    }

    /// Like [`Arena::node`], but takes the children's references, also when it fails.
    ///
    /// A record may be given only its compared fields; the ignored ones are then `None`.
    #[inline]
    pub fn build(
        &mut self,
        schema: SchemaId,
        identity: Identity,
        children: impl IntoIterator<Item = Term>,
    ) -> Result<Term> {
        self.build_from(schema, identity, children, true)
    }

    /// Like [`Arena::build`], for a node that is asked about only once.
    #[inline]
    pub fn build_transient(
        &mut self,
        schema: SchemaId,
        children: impl IntoIterator<Item = Term>,
    ) -> Result<Term> {
        self.build_from(schema, Identity::Fresh, children, false)
    }

    #[inline(always)]
    fn build_from(
        &mut self,
        schema: SchemaId,
        identity: Identity,
        children: impl IntoIterator<Item = Term>,
        is_kept: bool,
    ) -> Result<Term> {
        let (children, mut ids) = (children.into_iter(), Ids::new());
        if ids.try_reserve_exact(children.size_hint().0).is_err() {
            children.for_each(|term| self.release(term));
            return Err(Error::OutOfMemory);
        }
        children.for_each(|term| ids.push(self.id(&term)));
        let id = self.assemble(schema, identity, &ids, is_kept)?;
        Ok(self.term(id))
    }

    /// Takes the children's references, also when it fails. A large cell gets a flatterm if it
    /// `is_kept` for more than one question.
    #[inline(always)]
    pub(crate) fn assemble(
        &mut self,
        id: SchemaId,
        identity: Identity,
        children: &[Id],
        is_kept: bool,
    ) -> Result<Id> {
        let (schema, is_kept) = (&self.store.schemas[id], is_kept && self.store.takes_shortcuts);
        let built = if schema.is_just(children.len()) {
            self.write_simple(id, children, schema.ignored, is_kept)
        } else if let Some(modes) = schema.flat_modes().filter(|_| is_kept) {
            self.write_flat(id, children, modes)
        } else {
            self.assemble_special(id, identity, children)
        };
        built.inspect_err(|_| self.store.release_all(children))
    }

    fn assemble_special(
        &mut self,
        id: SchemaId,
        identity: Identity,
        children: &[Id],
    ) -> Result<Id> {
        let form = self.store.schemas[id].form;
        let name = || &self.store.schemas[id].declared.name;
        let is_str = |id: Id| !id.is_immediate() && self.store.cell(id).schema() == SchemaId::STR;
        match form {
            _ if id == SchemaId::SYMBOL && !children.iter().copied().all(is_str) => {
                Err(Error::Schema("a symbol's name is a string".into()))
            }
            Form::Record if !self.store.schemas[id].commuting.is_empty() => {
                self.write_commuted(id, identity, children)
            }
            Form::Record => self.store.write_record(id, identity, children),
            Form::Scalar | Form::Tensor => Err(Error::Schema(format!("{} has no fields", name()))),
            _ if !children.len().is_multiple_of(form.stride()) => {
                Err(Error::Schema(format!("a {} needs a value for each key", name())))
            }
            _ if form.is_unordered() => self.write_unordered(id, children),
            _ => self.write_simple(id, children, 0, false),
        }
    }

    /// Writes a record that has [`Compiled::flat_modes`](crate::schema::Compiled::flat_modes).
    fn write_flat(&mut self, schema: SchemaId, fields: &[Id], modes: Modes) -> Result<Id> {
        let mut buffer = Ids::new();
        let stored = self.store.arrange(schema, fields, &mut buffer)?;
        let record = self.store.lay_out_record(schema, stored)?;
        let Summary { mut header, tag, .. } = record.summary;
        let flatten = || self.flattener.flatten(&self.store, record.compared, modes);
        let flatterm = header.is_large().then(flatten).flatten();
        header.bits |= flatterm.map_or(0, |_| flag::HAS_FLATTERM);
        let (id, body) = self.store.allocate(header, tag, record.len() + flatterm.unwrap_or(0))?;
        let tail = record.write(body);
        if flatterm.is_some() {
            self.flattener.write(tail);
        }
        Ok(id)
    }

    #[inline(always)]
    fn write_simple(
        &mut self,
        schema: SchemaId,
        children: &[Id],
        ignored: usize,
        is_kept: bool,
    ) -> Result<Id> {
        let mut summary = self.store.summarize(schema, children)?;
        if is_kept
            && summary.header.is_large()
            && let Some(words) = self.flattener.flatten(&self.store, children, Modes::USES)
        {
            summary.header.bits |= flag::HAS_FLATTERM;
            let (id, tail) = self.store.write(&summary, children, ignored, words)?;
            self.flattener.write(tail);
            return Ok(id);
        }
        Ok(self.store.write(&summary, children, ignored, 0)?.0)
    }
}

/// All that is derived from a cell's compared children.
struct Summary {
    header: Header,
    tag: Tag,
    nesting: Nesting,
}

impl Summary {
    #[inline(always)]
    fn nesting_words(&self) -> std::iter::Take<std::array::IntoIter<u32, 2>> {
        let count = if self.header.has(flag::HAS_BINDER) { 2 } else { 0 };
        [self.nesting.height, self.nesting.binders].into_iter().take(count)
    }
}

impl Store {
    /// Computes the header of a new cell, and marks its children as having one more parent.
    #[inline(always)]
    fn summarize(&mut self, schema: SchemaId, children: &[Id]) -> Result<Summary> {
        if children.len() >= 1 << 30 {
            return Err(Error::Limit("a collection holds fewer than 2^30 values"));
        }
        let mut hash = BlindHasher::new(&self.schemas[schema], children.len());
        let (mut flags, mut size, mut open) = (0, 1, false);
        for &child in children {
            if child.is_immediate() {
                hash.add(immediate_hash(child));
                size += 1;
                continue;
            }
            let header = self.header_mut(child);
            header.gain_parent();
            hash.add(header.blind_hash());
            flags |= header.bits;
            // Walks pass over most occurrences of a variable without reading its plain type.
            let is_name =
                child.tag() == Tag::Named && !header.has(flag::OPEN_TYPE | flag::HAS_TENSOR);
            let own_size = u64::from(header.bits & flag::SIZE);
            size += if is_name && !self.cell(child).who().is_dag() { 1 } else { own_size };
            open |= child.is_open();
        }
        let flags = flags & flag::INHERITED | size.min(flag::SIZE.into()) as u32;
        let header = Header::new(schema, flags, children.len() as u32, hash.finish(self));
        let nesting = if header.has(flag::HAS_BINDER) {
            self.nesting_of_all(children)
        } else {
            Nesting::default()
        };
        Ok(Summary { header, tag: if open { Tag::Open } else { Tag::Plain }, nesting })
    }

    fn nesting_of_all(&self, children: &[Id]) -> Nesting {
        let each = children.iter().filter(|id| id.is_open()).map(|&id| self.nesting(self.cell(id)));
        each.fold(Nesting::default(), |all, one| Nesting {
            height: all.height.max(one.height),
            binders: all.binders.saturating_add(one.binders),
        })
    }

    /// Writes a cell whose `ignored` ignored children are all `None`. Returns its tail to be filled.
    #[inline(always)]
    fn write(
        &mut self,
        summary: &Summary,
        children: &[Id],
        ignored: usize,
        tail: usize,
    ) -> Result<(Id, &mut [u32])> {
        let nesting = summary.nesting_words();
        let len = children.len() + ignored + nesting.len();
        let (id, body) = self.allocate(summary.header, summary.tag, len + tail)?;
        let (body, tail) = body.split_at_mut(len);
        if let ([left, right], [a, b]) = (&mut *body, children) {
            (*left, *right) = (a.0, b.0);
            return Ok((id, tail));
        }
        // There are few words, so a loop with a branch is quicker than calls to `memcpy` and `memset`.
        for (index, word) in body.iter_mut().enumerate() {
            *word = children.get(index).unwrap_or(&Id::NONE).0;
        }
        body.iter_mut().rev().zip(nesting.rev()).for_each(|(word, value)| *word = value);
        Ok((id, tail))
    }
}
