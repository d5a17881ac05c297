//! Building nodes. Each gets its name-blind hash and its flags here, from its children's alone.

mod commuted;
mod definitions;
mod leaves;
mod outline;
mod patterns;
mod unordered;

use smallvec::SmallVec;

pub(crate) use outline::{Hole, Outliner};

use crate::hash::{immediate_hash, mix};
use crate::schema::Modes;
use crate::store::{HEADER_WORDS, Header, Id, Identities, Nesting, Store, Tag, Who, flag};
use crate::{Arena, Error, Form, Kind, Result, SchemaId, Term};

/// Which variable, dag node or singleton a new node is. Other nodes have no identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Existing {
    pub(crate) index: u32,
    pub(crate) key: u64,
}

type Ids = SmallVec<[Id; 16]>;

impl Arena {
    /// Builds a record from its fields in declared order, or a collection from its items.
    pub fn node(&mut self, schema: SchemaId, children: &[&Term]) -> Result<Term> {
        let children: SmallVec<[Term; 8]> = children.iter().map(|term| self.retain(term)).collect();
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
        let children: Ids = children.into_iter().map(|term| self.id(&term)).collect();
        let id = self.assemble(schema, identity, &children, true)?;
        Ok(self.term(id))
    }

    /// Takes the children's references, also when it fails. A term that `is_kept` for more than one
    /// question is worth an outline.
    #[inline(always)]
    pub(crate) fn assemble(
        &mut self,
        id: SchemaId,
        identity: Identity,
        children: &[Id],
        is_kept: bool,
    ) -> Result<Id> {
        let schema = &self.store.schemas[id];
        let is_sequence = schema.form == Form::Sequence;
        let built = if schema.is_simple && (is_sequence || children.len() == schema.compared) {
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
        let (mut header, tag, body) = self.store.lay_out_record(schema, fields)?;
        let compared = bytemuck::cast_slice(&body[..header.len as usize]);
        let outline =
            header.is_large().then(|| self.outliner.draw(&self.store, compared, modes)).flatten();
        header.bits |= outline.map_or(0, |_| flag::HAS_OUTLINE);
        let (id, words) = self.store.allocate(header, tag, body.len() + outline.unwrap_or(0))?;
        let (words, tail) = words.split_at_mut(body.len());
        words.copy_from_slice(&body);
        if outline.is_some() {
            self.outliner.write(tail);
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
            && let Some(words) = self.outliner.draw(&self.store, children, Modes::USES)
        {
            summary.header.bits |= flag::HAS_OUTLINE;
            let (id, tail) = self.store.write(&summary, children, ignored, words)?;
            self.outliner.write(tail);
            return Ok(id);
        }
        Ok(self.store.write(&summary, children, ignored, 0)?.0)
    }
}

/// What a cell's compared children make of it.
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
    /// Also makes the children gain a parent.
    #[inline(always)]
    fn summarize(&mut self, schema: SchemaId, children: &[Id]) -> Result<Summary> {
        if children.len() >= 1 << 30 {
            return Err(Error::Limit("a collection holds fewer than 2^30 values"));
        }
        let mut hash = self.schemas[schema].seed ^ children.len() as u64;
        let (mut flags, mut size, mut open) = (0, 1, false);
        for &child in children {
            if child.is_immediate() {
                hash = mix(hash, immediate_hash(child));
                size += 1;
                continue;
            }
            let header = self.header_mut(child);
            header.gain_parent();
            hash = mix(hash, header.blind_hash());
            flags |= header.bits;
            // Walks pass over most occurrences of a variable without reading its plain type.
            let is_name =
                child.tag() == Tag::Named && !header.has(flag::OPEN_TYPE | flag::HAS_TENSOR);
            let own_size = u64::from(header.bits & flag::SIZE);
            size += if is_name && !self.cell(child).who().is_dag() { 1 } else { own_size };
            open |= child.is_open();
        }
        let flags = flags & flag::INHERITED | size.min(flag::SIZE.into()) as u32;
        let header = Header::new(schema, flags, children.len() as u32, hash & self.hash_mask);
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
        // One loop with a branch, since a call to copy so few words would cost more.
        for (index, word) in body.iter_mut().enumerate() {
            *word = children.get(index).unwrap_or(&Id::NONE).0;
        }
        body.iter_mut().rev().zip(nesting.rev()).for_each(|(word, value)| *word = value);
        Ok((id, tail))
    }

    /// A record's fields in stored order.
    fn arrange(&self, id: SchemaId, fields: &[Id]) -> Result<Ids> {
        let schema = &self.schemas[id];
        let all = schema.slots.len();
        if fields.len() == all {
            Ok(schema.stored_order.iter().map(|&index| fields[index]).collect())
        } else if fields.len() == schema.pattern_lists.start {
            let mut stored = Ids::from_slice(fields);
            stored.resize(schema.stored_order.len(), Id::NONE);
            Ok(stored)
        } else {
            let (name, given) = (&schema.declared.name, fields.len());
            Err(Error::Schema(format!("{name} has {all} fields, but {given} were given")))
        }
    }

    #[inline]
    fn write_record(&mut self, id: SchemaId, identity: Identity, fields: &[Id]) -> Result<Id> {
        let mut stored = self.arrange(id, fields)?;
        if self.schemas[id].pattern_lists.is_empty() {
            self.write_arranged(id, identity, &stored)
        } else {
            self.write_with_patterns(id, identity, &mut stored)
        }
    }

    fn write_arranged(&mut self, id: SchemaId, identity: Identity, stored: &[Id]) -> Result<Id> {
        let (mut header, tag, mut body) = self.lay_out_arranged(id, stored)?;
        let kind = self.schemas[id].declared.kind;
        let key = match identity {
            _ if kind == Kind::Tree => 0,
            Identity::Fresh => self.identities.fresh_key(),
            Identity::External(key) => Identities::external_key(key),
            Identity::Same(existing) => existing.key,
        };
        if kind == Kind::Singleton {
            header.bits |= flag::SPECIAL;
            body.extend([key as u32, (key >> 32) as u32]);
            if id != SchemaId::SYMBOL {
                let hash = mix(header.blind_hash(), key) & self.hash_mask;
                header = Header::new(id, header.bits, header.len, hash);
            }
        }
        let (cell, words) = self.allocate(header, tag, body.len())?;
        words.copy_from_slice(&body);
        if tag == Tag::Named {
            let index = match identity {
                Identity::Same(existing) => self.identities.share(existing.index as usize, key),
                _ => self.identities.acquire(key, cell),
            };
            let who = Who::new(index, kind == Kind::Dag);
            self.pages.get_mut(cell.address())[HEADER_WORDS + header.len as usize] = who.0;
        }
        Ok(cell)
    }

    /// All of a record but its identity.
    #[inline(always)]
    fn lay_out_record(
        &mut self,
        id: SchemaId,
        fields: &[Id],
    ) -> Result<(Header, Tag, SmallVec<[u32; 16]>)> {
        self.lay_out_arranged(id, &self.arrange(id, fields)?)
    }

    #[inline(always)]
    fn lay_out_arranged(
        &mut self,
        id: SchemaId,
        stored: &[Id],
    ) -> Result<(Header, Tag, SmallVec<[u32; 16]>)> {
        let (compared, ignored) = stored.split_at(self.schemas[id].compared);
        self.check_introducers(id, compared)?;
        let mut summary = self.summarize(id, compared)?;
        for &child in ignored.iter().filter(|child| !child.is_immediate()) {
            self.header_mut(child).gain_parent();
        }

        let schema = &self.schemas[id];
        let mut body = SmallVec::from_slice(bytemuck::cast_slice(compared));
        body.extend(schema.is_named.then_some(0));
        body.extend_from_slice(bytemuck::cast_slice(ignored));
        let Summary { header, tag, nesting } = &mut summary;
        if !schema.steps.is_empty() {
            header.bits |= flag::SPECIAL;
            if schema.declared.scope {
                header.bits &= !flag::HAS_DEFINITION;
            }
            if definitions::escaping(schema).any(|slot| compared[slot].is_open()) {
                header.bits |= flag::HAS_DEFINITION;
            }
            if schema.binds && *tag == Tag::Open {
                header.bits |= flag::HAS_BINDER;
                *nesting = Nesting {
                    height: nesting.height + 1,
                    binders: nesting.binders.saturating_add(1),
                };
            }
        }
        if schema.declared.kind == Kind::Var && *tag == Tag::Open {
            *header = self.open_type_header(*header);
        }
        body.extend(summary.nesting_words());
        if schema.declared.scope {
            let definitions = self.collect_definitions(id, compared);
            body.push(definitions.len() as u32);
            body.extend_from_slice(&definitions);
        }
        Ok((summary.header, if schema.is_named { Tag::Named } else { summary.tag }, body))
    }

    /// An open type may lead back to its variable, so nothing in the header can depend on it.
    fn open_type_header(&self, header: Header) -> Header {
        let flags = flag::OPEN_TYPE | flag::CONTEXTUAL | flag::SIZE | header.bits & flag::SPECIAL;
        let hash = mix(self.schemas[header.schema()].seed, 0) & self.hash_mask;
        Header::new(header.schema(), flags, header.len, hash)
    }

    /// A variable whose type is still being read because it leads back to the variable.
    pub(crate) fn begin_cyclic_variable(&mut self, id: SchemaId, identity: Identity) -> Result<Id> {
        let schema = &self.schemas[id];
        if schema.declared.scope {
            let name = &schema.declared.name;
            return Err(Error::Schema(format!("{name} contains itself, so it cannot be a scope")));
        }
        let variable = self.write_record(id, identity, &vec![Id::NONE; schema.slots.len()])?;
        *self.header_mut(variable) = self.open_type_header(*self.cell(variable));
        self.cyclic.insert(variable);
        Ok(variable)
    }

    /// Gives such a variable its fields. Takes their references, also when it fails.
    pub(crate) fn finish_cyclic_variable(&mut self, variable: Id, fields: &[Id]) -> Result<()> {
        let cell = self.cell(variable);
        let (schema, len, who) = (cell.schema(), cell.len as usize, cell.who());
        let laid_out = self.lay_out_record(schema, fields).and_then(|(header, _, body)| {
            // If only an ignored field led back, the header wrongly says that the type is open.
            if header.has(flag::OPEN_TYPE) { Ok(body) } else { Err(Error::Cycle) }
        });
        let mut body = laid_out.inspect_err(|_| self.release_all(fields))?;
        body[len] = who.0;
        self.pages.get_mut(variable.address())[HEADER_WORDS..][..body.len()].copy_from_slice(&body);
        Ok(())
    }
}
