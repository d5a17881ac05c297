//! A TVM value as a graph that the core can import.
//!
//! TVM has no scopes: a variable is settled where it is first met, for the whole value. So each
//! variable and dag node becomes a tree node that holds its number in that order, and its type.
//! Only one that can mean something outside the value also holds an identity.
//!
//! Objects are borrowed from the root. That is only sound while no Python code runs, so a read that
//! needs some starts again, carefully: it then takes a reference to everything that it meets.

use hashbrown::HashMap;
use host::{ReadError, prefetch};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use structhash::{Arena, Error, Identity, Opened, Peeked, SchemaId, Source, Term};

use super::abi::{Any, index};
use super::early_keys::EarlyKeys;
use super::library::{Held, Library};
use super::pending::{FREE, KEY, PendingValue, TIE, TUPLE, UNREAD};
use super::plan::{Kind, RecordPlan, Region, Slot, Storage};
use super::schemas::Schemas;
use super::{Context, Free, Reading};

pub enum Stop {
    /// Python code must run, and the read is not a careful one.
    Careless,
    Failed(Box<ReadError>),
}

impl<E: Into<ReadError>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(Box::new(error.into()))
    }
}

/// The tables of one read, which the next read reuses to save allocations.
#[derive(Default)]
pub struct Buffers {
    /// The addresses of the variables and dag nodes met, in order.
    pub numbered: Vec<u64>,
    /// The number of each address in `numbered`. It is filled only when a map needs to look up a
    /// key.
    pub numbers: HashMap<u64, usize>,
    pub early_keys: EarlyKeys,
    listed: Vec<PendingValue>,
    /// Keeps what was borrowed, or made by a getter or hook, alive until the read ends.
    pub held: Vec<Held>,
}

impl Buffers {
    #[inline]
    pub fn clear(&mut self) {
        self.numbered.clear();
        self.listed.clear();
        self.held.clear();
        if !self.numbers.is_empty() {
            self.numbers = HashMap::new();
        }
        if !self.early_keys.is_empty() {
            self.early_keys = EarlyKeys::default();
        }
    }
}

pub struct Graph<'a, 'py> {
    pub py: Python<'py>,
    pub schemas: &'static Schemas,
    pub reading: Reading,
    pub is_careful: bool,
    pub buffers: &'a mut Buffers,
    /// The free variables whose addresses a [`Context::Sealed`] term holds.
    pub free: &'a mut Free,
}

impl Graph<'_, '_> {
    /// Every value that the source handles is alive until the read ends: see the module's text.
    #[inline]
    pub fn hold(&self, value: Any) -> Held {
        // SAFETY: as above.
        unsafe { Held::new(value) }
    }

    /// Keeps values alive until the read ends, if Python code may run before then.
    #[inline(always)]
    pub fn keep(&mut self, values: impl IntoIterator<Item = Any>) {
        if self.is_careful {
            for value in values.into_iter().filter(|value| value.is_object()) {
                self.buffers.held.push(self.hold(value));
            }
        }
    }

    /// Gives a node its TVM value, to show it, or to keep its address in use.
    pub fn attach(&self, node: Term, value: Any) -> Term {
        self.hold(value).attach_to(self.py, &node);
        node
    }

    #[inline(always)]
    pub fn plan(&self, object: Any) -> Result<&'static RecordPlan, Stop> {
        match RecordPlan::known(self.py, object) {
            Some(plan) => Ok(plan),
            None if self.is_careful => Ok(RecordPlan::make(self.py, self.hold(object))?),
            None => Err(Stop::Careless),
        }
    }

    /// Moves the newest children aside, and returns an item that stands for a tuple of them.
    fn list(&mut self, children: &mut Vec<PendingValue>, start: usize) -> PendingValue {
        let first = self.buffers.listed.len() as u64;
        self.keep(children[start..].iter().map(|item| item.value()));
        self.buffers.listed.extend(children.drain(start..));
        PendingValue::new(
            Any::new(TUPLE, first << 32 | self.buffers.listed.len() as u64),
            Region::Use,
        )
    }

    fn open_listed(&mut self, item: PendingValue, children: &mut Vec<PendingValue>) -> Opened {
        let listed = &self.buffers.listed[(item.bits >> 32) as usize..item.bits as u32 as usize];
        children.extend_from_slice(listed);
        Opened::Node(SchemaId::TUPLE, Identity::Fresh)
    }

    #[inline(always)]
    fn open_container(
        &mut self,
        item: PendingValue,
        children: &mut Vec<PendingValue>,
    ) -> Result<SchemaId, Stop> {
        let value = item.value();
        if matches!(item.index(), index::MAP | index::DICT) {
            self.push_entries(value, item.region(), children)?;
        } else {
            // SAFETY: it is a live array or list.
            let items = unsafe { value.items::<Any>() };
            children.try_reserve(items.len()).map_err(Error::from)?;
            children.extend(items.iter().map(|&value| PendingValue::new(value, item.region())));
        }
        Ok(match item.index() {
            index::ARRAY => self.schemas.array,
            index::LIST => self.schemas.list,
            index::MAP => self.schemas.map,
            _ => self.schemas.dict,
        })
    }

    #[inline(always)]
    fn open_record(
        &mut self,
        item: PendingValue,
        plan: &'static RecordPlan,
        children: &mut Vec<PendingValue>,
    ) -> Result<SchemaId, Stop> {
        let (plan, region) = item.inside(plan);
        let mut push = |graph: &mut Self, slot: Slot| {
            let region = region.max(slot.region);
            // SAFETY: the plan is that of the object's type.
            let child = match unsafe { slot.read(item.value()) } {
                Some(value) => PendingValue::new(value, region),
                None => graph.compute(item, plan, slot, region, children)?,
            };
            children.push(child);
            Ok::<_, Stop>(())
        };
        if let Some(filter) = self.reading.filter {
            let (schema, kept) = self.with_arena(|arena| {
                arena.filtered_schema(plan.schema, filter).map(|(id, kept)| (id, kept.to_vec()))
            })?;
            kept.into_iter().try_for_each(|field| push(self, plan.slots[field]))?;
            return Ok(schema);
        }
        for &slot in &plan.slots[..plan.compared] {
            push(self, slot)?;
        }
        if self.reading.marks_unread {
            let unread = PendingValue::new(Any::new(UNREAD, 0), region);
            children.extend(plan.slots[plan.compared..].iter().map(|_| unread));
        }
        Ok(plan.schema)
    }

    /// The value of a slot that is not simply in the object.
    #[inline]
    pub fn compute(
        &mut self,
        owner: PendingValue,
        plan: &RecordPlan,
        slot: Slot,
        region: Region,
        children: &mut Vec<PendingValue>,
    ) -> Result<PendingValue, Stop> {
        let value = match slot.storage {
            Storage::Number => {
                self.buffers.numbered.try_reserve(1).map_err(Error::from)?;
                self.buffers.numbered.push(owner.bits);
                self.buffers.early_keys.note_numbered(owner.bits);
                Any::new(index::INT, self.buffers.numbered.len() as u64)
            }
            Storage::Identity => {
                let is_free = plan.kind == Kind::Var && owner.region() == Region::Use;
                return Ok(self.identity(owner, is_free, children));
            }
            Storage::Hook => return self.follow_hook(owner, plan, region, children),
            _ => self.field(owner.value(), plan, slot)?,
        };
        Ok(PendingValue::new(value, region))
    }

    /// The value of a slot that [`Slot::is_field`].
    pub fn field(&mut self, owner: Any, plan: &RecordPlan, slot: Slot) -> Result<Any, Stop> {
        let Storage::Getter(getter) = slot.storage else {
            // SAFETY: the plan is that of the object's type.
            return Ok(unsafe { slot.read(owner) }.expect("the slot is a field"));
        };
        let mut value = Any::default();
        // SAFETY: a getter takes its field's address, and gives a reference.
        if unsafe { getter(owner.at(slot.offset as usize), &raw mut value) } != 0 {
            let message = format!("TVM could not read a field of {}", plan.type_key);
            return Err(PyTypeError::new_err(message).into());
        }
        self.buffers.held.push(Held(value));
        Ok(value)
    }

    #[inline]
    fn identity(
        &mut self,
        owner: PendingValue,
        is_free: bool,
        children: &mut Vec<PendingValue>,
    ) -> PendingValue {
        let item = |index| PendingValue::new(Any::new(index, owner.bits), Region::Use);
        match self.reading.context {
            Context::Sealed if is_free => {
                self.free.push(self.hold(owner.value()));
                item(index::INT)
            }
            Context::Alone if is_free => item(FREE),
            Context::Sealed | Context::Alone => item(index::NONE),
            Context::Nested { lone } if is_free && lone != owner.bits => {
                children.extend([item(FREE), item(TIE)]);
                self.list(children, children.len() - 2)
            }
            Context::Nested { .. } => item(TIE),
        }
    }

    #[cold]
    fn follow_hook(
        &mut self,
        owner: PendingValue,
        plan: &RecordPlan,
        region: Region,
        children: &mut Vec<PendingValue>,
    ) -> Result<PendingValue, Stop> {
        if !self.is_careful {
            return Err(Stop::Careless);
        }
        let object = self.hold(owner.value()).into_python(self.py)?;
        let parts = plan.helper.bind(self.py).call1((object,))?;
        let (library, start) = (Library::get(self.py)?, children.len());
        for part in parts.try_iter()? {
            let (value, kind, _is_callback): (Bound<'_, PyAny>, u8, bool) = part?.extract()?;
            let value = library.convert(&value)?;
            children.push(PendingValue::new(value.0, region.max(Region::new(kind))));
            self.buffers.held.push(value);
        }
        Ok(self.list(children, start))
    }

    #[cold]
    pub fn refuse(&self, plan: &RecordPlan) -> Stop {
        if !self.is_careful {
            return Stop::Careless;
        }
        plan.helper.bind(self.py).call0().map_or_else(|error| error, PyErr::from_value).into()
    }

    /// A node with no children whose identity is an object's.
    fn named(&mut self, schema: SchemaId, address: u64, salt: u64) -> Result<Term, Stop> {
        let identity = Identity::External(address | salt);
        let node = self.with_arena(|arena| arena.build(schema, identity, []))?;
        // SAFETY: the address is that of a live object.
        Ok(self.attach(node, unsafe { Any::object(address) }))
    }

    /// A key that has no number. Another TVM object of a Python value may have defined it.
    fn unnumbered_key(&mut self, key: Any) -> Result<Term, Stop> {
        let symbol = self.by_identity(key)?;
        if !matches!(self.reading.context, Context::Nested { .. }) || !self.gets_number(key) {
            return Ok(symbol);
        }
        let (schemas, tie) = (self.schemas, self.named(self.schemas.tie, key.bits, 1));
        let tied = self.with_arena(|arena| match tie {
            Ok(tie) => Ok(arena.build(schemas.tied_key, Identity::Fresh, [symbol, tie])?),
            Err(error) => Err((arena.release(symbol), error).1),
        })?;
        Ok(self.attach(tied, key))
    }

    /// Must be called once all of an object's children have been read.
    #[inline(always)]
    pub fn close(&mut self, item: PendingValue) {
        if !self.buffers.early_keys.is_empty() && item.value().is_object() {
            let is_final = self.gets_number(item.value());
            self.buffers.early_keys.close(item.bits, is_final);
        }
    }

    #[inline(never)]
    fn peek_rare(
        &mut self,
        item: PendingValue,
    ) -> Result<Peeked<Option<&'static RecordPlan>>, Stop> {
        Ok(Peeked::Built(match item.index() {
            FREE => self.named(self.schemas.free, item.bits, 0)?,
            TIE => self.named(self.schemas.tie, item.bits, 1)?,
            KEY => {
                // SAFETY: this item holds a live object.
                let key = unsafe { Any::object(item.bits) };
                if self.number_of(key).is_none() {
                    return Ok(Peeked::Built(self.unnumbered_key(key)?));
                }
                // The key has a number, so the importer has either built its node or is inside it,
                // which is a cycle.
                return Ok(Peeked::Object(Some(item.bits as usize), None));
            }
            TUPLE => return Ok(Peeked::Object(None, None)),
            UNREAD => {
                self.with_arena(|arena| arena.build(SchemaId::OPAQUE, Identity::Fresh, []))?
            }
            _ => self.rare_leaf(item.value())?,
        }))
    }
}

impl Source for Graph<'_, '_> {
    type Item = PendingValue;
    /// `None` for a container or a tensor.
    type Plan = Option<&'static RecordPlan>;
    type Error = Stop;

    #[inline(always)]
    fn with_arena<T>(&mut self, use_arena: impl FnOnce(&mut Arena) -> T) -> T {
        host::with_arena(self.py, use_arena)
    }

    #[inline(always)]
    fn peek(&mut self, item: &PendingValue) -> Result<Peeked<Self::Plan>, Stop> {
        let value = item.value();
        let plan = match item.index() {
            index::FIRST_DECLARED.. => Some(self.plan(value)?),
            index::ARRAY | index::LIST | index::MAP | index::DICT | index::TENSOR => None,
            _ => match self.common_leaf(value)? {
                Some(leaf) => return Ok(Peeked::Built(leaf)),
                None => return self.peek_rare(*item),
            },
        };
        let keys = &mut self.buffers.early_keys;
        let remembered = |address| if keys.is_empty() { address } else { keys.meet(address) };
        Ok(Peeked::Object(item.shared_address().map(remembered).map(|at| at as usize), plan))
    }

    #[inline(always)]
    fn open(
        &mut self,
        item: &PendingValue,
        plan: Self::Plan,
        children: &mut Vec<PendingValue>,
    ) -> Result<Opened, Stop> {
        let start = children.len();
        let schema = match plan {
            Some(plan) => match plan.kind {
                Kind::Singleton => return Ok(Opened::Built(self.by_identity(item.value())?)),
                Kind::Refused => return Err(self.refuse(plan)),
                _ => self.open_record(*item, plan, children)?,
            },
            None if item.index() == index::TENSOR => {
                return Ok(Opened::Built(self.tensor(item.value())?));
            }
            None if item.index() < 0 => return Ok(self.open_listed(*item, children)),
            None => self.open_container(*item, children)?,
        };
        self.keep(children[start..].iter().map(|child| child.value()));
        children[start..].iter().take(8).for_each(|child| prefetch(child.bits as usize));
        Ok(Opened::Node(schema, Identity::Fresh))
    }

    #[inline(always)]
    fn built(&mut self, item: &PendingValue, _: SchemaId, node: &Term) {
        self.close(*item);
        if self.reading.is_shown && item.value().is_object() {
            self.hold(item.value()).attach_to(self.py, node);
        }
    }
}
