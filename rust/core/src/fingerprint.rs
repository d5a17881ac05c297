//! The cryptographic digest of a term, for caches that outlive a process.
//!
//! It is BLAKE3 over a prefix-free encoding: each item starts with a tag, and numbers are
//! little-endian. The encoding, the fold's canonical names and cuts, the order of unordered items and
//! the schema signature are all frozen for a version.

use std::collections::BTreeMap;

use hashbrown::HashSet;

use crate::store::{Cell, Id, Store};
use crate::walk::{CanonicalName, Digest, fold};
use crate::{Arena, Error, Form, Kind, Result, SchemaId, TensorWork, Term, View};

/// The first byte of every fingerprint.
pub const FINGERPRINT_VERSION: u8 = 1;

/// The format version, then 31 bytes of digest. The same in every process and on every platform.
pub type Fingerprint = [u8; 32];

/// The names that a fingerprint took to stand for something. It is only as good as they are unique.
#[derive(Debug, Default)]
pub struct NamesUsed {
    /// The schemas met, apart from those built in.
    pub schemas: Vec<SchemaId>,
    /// The symbols met. Release them.
    pub symbols: Vec<Term>,
}

impl Arena {
    /// A digest of the term, tensor content included, that equal terms share.
    ///
    /// Refuses a singleton that is not a symbol, and an unmapped free variable unless it goes by
    /// [a value](Arena::variable_for).
    pub fn fingerprint(&mut self, term: &Term, map_free_vars: bool) -> Result<Fingerprint> {
        let (fingerprint, names) = self.fingerprint_with(term, map_free_vars, &[])?;
        names.symbols.into_iter().for_each(|symbol| self.release(symbol));
        Ok(fingerprint)
    }

    /// Like [`Arena::fingerprint`], but also covers `context`, and tells which names it relied on.
    pub fn fingerprint_with(
        &mut self,
        term: &Term,
        map_free_vars: bool,
        context: &[u8],
    ) -> Result<(Fingerprint, NamesUsed)> {
        let root = self.id(term);
        let Self { store, bindings: [bindings, _], work, interrupt, .. } = self;
        let mut bytes = Vec::with_capacity(1 << 10);
        bytes.extend([EncodingTag::Root as u8, FINGERPRINT_VERSION, u8::from(map_free_vars)]);
        let (schemas, symbols, values) = Default::default();
        let recent = [SchemaId::INT; 16];
        let mut encoder = Encoder { bytes, work, schemas, recent, symbols, values };
        encoder.text(context);
        fold((store, bindings, *interrupt), root, map_free_vars, &mut encoder, |_| ())?;
        // A key is too short to stand for its value, so each value follows in full.
        for (key, value) in std::mem::take(&mut encoder.values) {
            encoder.item(EncodingTag::Value, &key.to_le_bytes());
            fold((store, bindings, *interrupt), value, false, &mut encoder, |_| ())?;
        }

        let mut fingerprint = [FINGERPRINT_VERSION; 32];
        fingerprint[1..].copy_from_slice(&blake3::hash(&encoder.bytes).as_bytes()[..31]);
        let Encoder { schemas, symbols, .. } = encoder;
        let symbols = symbols.into_iter().map(|id| self.retained(id)).collect();
        Ok((fingerprint, NamesUsed { schemas: schemas.into_iter().collect(), symbols }))
    }
}

/// The first byte of each item of the encoding.
enum EncodingTag {
    Root = 0,
    Immediate = 1,
    BuiltIn = 2,
    Declared = 3,
    Name = 4,
    Summary = 5,
    UnreadType = 6,
    Value = 7,
}

struct Encoder<'a> {
    /// The encodings of the unfinished summaries, outermost first.
    bytes: Vec<u8>,
    work: &'a mut TensorWork,
    schemas: HashSet<SchemaId>,
    /// Spares most cells a look-up in `schemas`.
    recent: [SchemaId; 16],
    symbols: HashSet<Id>,
    /// By key, what identifies each free variable.
    values: BTreeMap<u64, Id>,
}

impl Encoder<'_> {
    fn item(&mut self, tag: EncodingTag, bytes: &[u8]) {
        self.bytes.push(tag as u8);
        self.bytes.extend_from_slice(bytes);
    }

    fn number(&mut self, number: usize) {
        self.bytes.extend((number as u64).to_le_bytes());
    }

    fn text(&mut self, text: &[u8]) {
        self.number(text.len());
        self.bytes.extend_from_slice(text);
    }
}

impl Digest for Encoder<'_> {
    type Summary = [u8; 32];
    type EncodedName = CanonicalName;
    const BINDER_DENSITY: u64 = 128;
    const SKIPS_STRUCTURE: bool = false;

    fn reads_plain(&mut self, _: &Store, _: Id) -> bool {
        true
    }

    fn reads_tensors(&self) -> bool {
        true
    }

    fn immediate(&mut self, id: Id) {
        self.item(EncodingTag::Immediate, &id.0.to_le_bytes());
    }

    fn cell(&mut self, store: &Store, id: Id, cell: Cell<'_>) -> Result<()> {
        let schema = store.schema_of(cell);
        if cell.schema().is_built_in() {
            self.item(EncodingTag::BuiltIn, &[cell.schema().index() as u8]);
        } else {
            self.item(EncodingTag::Declared, &schema.signature);
            let recent = &mut self.recent[cell.schema().index() % 16];
            if std::mem::replace(recent, cell.schema()) != cell.schema() {
                self.schemas.insert(cell.schema());
            }
        }
        match schema.form {
            Form::Scalar => {
                self.bytes.try_reserve(8 + cell.len as usize)?;
                self.text(cell.bytes());
            }
            Form::Tensor => {
                let tensor = store.tensor(cell);
                self.text(tensor.element_type().name().as_bytes());
                self.number(tensor.element_type().size());
                self.bytes.push(tensor.holds_strings().into());
                self.number(tensor.shape().len());
                tensor.shape().iter().for_each(|&size| self.number(size));
                let digest = self.work.digest(tensor);
                self.bytes.extend(digest);
            }
            Form::Record if cell.schema() == SchemaId::SYMBOL => {
                self.text(store.cell(cell.children()[0]).bytes());
                self.symbols.insert(id);
            }
            Form::Record if schema.declared.kind == Kind::Singleton => {
                return Err(Error::UnnamedSingleton(schema.declared.name.clone()));
            }
            Form::Record => {}
            _ => {
                // The fold does not stop to check on memory between immediate values.
                self.bytes.try_reserve(4 + 5 * cell.len as usize)?;
                self.bytes.extend(cell.len.to_le_bytes());
            }
        }
        Ok(())
    }

    fn open_typed(&mut self, store: &Store, id: Id, is_read: bool) -> Result<()> {
        if is_read {
            return Ok(());
        }
        self.item(EncodingTag::UnreadType, &[]);
        self.cell(store, id, store.cell(id))
    }

    fn encode_name(canonical: CanonicalName) -> CanonicalName {
        canonical
    }

    fn name(&mut self, (class, value): CanonicalName) {
        self.item(EncodingTag::Name, &class.to_le_bytes());
        self.bytes.extend(value.to_le_bytes());
    }

    fn free_by_identity(&mut self, store: &Store, id: Id) -> Result<()> {
        let who = store.cell(id).who();
        let unstable = || Error::FreeVariable(View::new(store, id).type_name().into());
        let value = store.identities.value(who).ok_or_else(unstable)?;
        self.values.insert(store.identities.key(who.index()), value);
        Ok(())
    }

    fn begin(&mut self) -> u64 {
        self.bytes.len() as u64
    }

    fn end(&mut self, start: u64) -> [u8; 32] {
        let summary = blake3::hash(&self.bytes[start as usize..]).into();
        self.bytes.truncate(start as usize);
        summary
    }

    fn absorb(&mut self, summary: [u8; 32]) {
        self.item(EncodingTag::Summary, &summary);
    }
}
