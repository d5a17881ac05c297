//! A TVM value as a graph that the core can import.
//!
//! TVM has no scopes: a variable is settled where it is first met, for the whole value. So each
//! variable and dag node becomes a tree node that holds its number in that order, and its type.
//! Only one that can mean something outside the value also holds an identity.
//!
//! Objects are borrowed from the root. That is only sound while no Python code runs, so a read that
//! needs some starts again, carefully: it then takes a reference to everything that it meets.

use hashbrown::HashMap;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use structhash::{Arena, Identity, Opened, Peeked, SchemaId, Source, Term};

use super::abi::{Any, index};
use super::item::{ENTRY_CHAIN, FREE, ITEM_CHAIN, Item, KEY, TIE, TUPLE, UNREAD};
use super::library::{Held, Library};
use super::plan::{Kind, Plan, Region, Slot, Storage};
use super::schemas::Schemas;
use super::{Context, Free, Reading};
use crate::errors::ReadError;
use crate::read::prefetch;
use crate::state::{self, Attached};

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

/// What a read fills, and the next one reuses.
#[derive(Default)]
pub struct Buffers {
    /// The addresses of the variables and dag nodes met, in order.
    pub numbered: Vec<u64>,
    /// The inverse, as far as a map has needed it.
    pub numbers: HashMap<u64, usize>,
    listed: Vec<Item>,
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
    }
}

pub struct Graph<'a, 'py> {
    pub py: Python<'py>,
    pub schemas: &'static Schemas,
    pub reading: Reading<'a>,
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

    /// Gives a node its TVM value, to show it, or to keep its address in use.
    pub fn attach(&self, node: Term, value: Any) -> Term {
        state::with(self.py, |state| state.attach(&node, Attached::Tvm(self.hold(value))));
        node
    }

    #[inline(always)]
    pub fn plan(&self, object: Any) -> Result<&'static Plan, Stop> {
        match Plan::known(self.py, object) {
            Some(plan) => Ok(plan),
            None if self.is_careful => Ok(Plan::make(self.py, self.hold(object))?),
            None => Err(Stop::Careless),
        }
    }

    /// Moves the newest children aside, and returns an item that stands for them.
    fn list(&mut self, index: i32, children: &mut Vec<Item>, start: usize) -> Item {
        let first = self.buffers.listed.len() as u64;
        self.hold_if_careful(&children[start..]);
        self.buffers.listed.extend(children.drain(start..));
        Item::new(Any::new(index, first << 32 | self.buffers.listed.len() as u64), Region::Use)
    }

    #[inline(always)]
    fn hold_if_careful(&mut self, items: &[Item]) {
        for item in items.iter().filter(|_| self.is_careful) {
            let held = self.hold(match item.index() {
                // SAFETY: this item holds a live object.
                KEY => unsafe { Any::object(item.bits) },
                _ => item.value(),
            });
            self.buffers.held.push(held);
        }
    }

    fn open_listed(&mut self, item: Item, children: &mut Vec<Item>) -> Opened {
        let listed = &self.buffers.listed[(item.bits >> 32) as usize..item.bits as u32 as usize];
        let (schema, width) = match item.index() {
            TUPLE => (SchemaId::TUPLE, listed.len()),
            _ if listed.is_empty() => return Opened::Built(self.with_arena(|arena| arena.none())),
            ITEM_CHAIN => (self.schemas.item_link, 1),
            _ => (self.schemas.entry_link, 2),
        };
        children.extend_from_slice(&listed[..width]);
        children.extend((item.index() != TUPLE).then_some(item.skip(width)));
        Opened::Node(schema, Identity::Fresh)
    }

    #[inline(always)]
    fn open_container(&mut self, item: Item, children: &mut Vec<Item>) -> Result<SchemaId, Stop> {
        let (value, start) = (item.value(), children.len());
        let is_map = matches!(item.index(), index::MAP | index::DICT);
        if is_map {
            self.push_entries(value, item.region(), children)?;
        } else {
            // SAFETY: it is a live array or list.
            let items = unsafe { value.items::<Any>() };
            children.extend(items.iter().map(|&value| Item::new(value, item.region())));
        }
        if self.reading.for_paths.is_some() {
            let chain = self.list(if is_map { ENTRY_CHAIN } else { ITEM_CHAIN }, children, start);
            children.extend(is_map.then_some(Item::new(Any::default(), Region::Use)));
            children.push(chain);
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
        item: Item,
        plan: &'static Plan,
        children: &mut Vec<Item>,
    ) -> Result<SchemaId, Stop> {
        let (plan, region) = item.inside(plan);
        let mut push = |graph: &mut Self, slot: Slot| {
            let region = region.max(slot.region);
            // SAFETY: the plan is that of the object's type.
            let child = match unsafe { slot.read(item.value()) } {
                Some(value) => Item::new(value, region),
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
            let unread = Item::new(Any::new(UNREAD, 0), region);
            children.extend(plan.slots[plan.compared..].iter().map(|_| unread));
        }
        Ok(plan.schema)
    }

    /// The value of a slot that is not simply in the object.
    #[inline]
    pub fn compute(
        &mut self,
        owner: Item,
        plan: &Plan,
        slot: Slot,
        region: Region,
        children: &mut Vec<Item>,
    ) -> Result<Item, Stop> {
        let value = match slot.storage {
            Storage::Number => {
                self.buffers.numbered.push(owner.bits);
                Any::new(index::INT, self.buffers.numbered.len() as u64)
            }
            Storage::Identity => {
                let is_free = plan.kind == Kind::Var && owner.region() == Region::Use;
                return Ok(self.identity(owner, is_free, children));
            }
            Storage::Getter(getter) => {
                let mut value = Any::default();
                // SAFETY: a getter takes its field's address, and gives a reference.
                if unsafe { getter(owner.value().at(slot.offset as usize), &raw mut value) } != 0 {
                    let message = format!("TVM could not read a field of {}", plan.type_key);
                    return Err(PyTypeError::new_err(message).into());
                }
                self.buffers.held.push(Held(value));
                value
            }
            _ => return self.follow_hook(owner, plan, region, children),
        };
        Ok(Item::new(value, region))
    }

    #[inline]
    fn identity(&mut self, owner: Item, is_free: bool, children: &mut Vec<Item>) -> Item {
        let item = |index| Item::new(Any::new(index, owner.bits), Region::Use);
        match self.reading.context {
            Context::Sealed if is_free => {
                self.free.push(self.hold(owner.value()));
                item(index::INT)
            }
            Context::Alone if is_free => item(FREE),
            Context::Sealed | Context::Alone => item(index::NONE),
            Context::Nested { lone } if is_free && lone != owner.bits => {
                children.extend([item(FREE), item(TIE)]);
                self.list(TUPLE, children, children.len() - 2)
            }
            Context::Nested { .. } => item(TIE),
        }
    }

    #[cold]
    fn follow_hook(
        &mut self,
        owner: Item,
        plan: &Plan,
        region: Region,
        children: &mut Vec<Item>,
    ) -> Result<Item, Stop> {
        if !self.is_careful {
            return Err(Stop::Careless);
        }
        let object = self.hold(owner.value()).into_python(self.py)?;
        let parts = plan.helper.bind(self.py).call1((object,))?;
        let (library, start) = (Library::get(self.py)?, children.len());
        for part in parts.try_iter()? {
            let (value, kind, _label): (Bound<'_, PyAny>, u8, Bound<'_, PyAny>) =
                part?.extract()?;
            let value = library.convert(&value)?;
            children.push(Item::new(value.0, region.max(Region::new(kind))));
            self.buffers.held.push(value);
        }
        Ok(self.list(TUPLE, children, start))
    }

    #[cold]
    fn refuse(&self, plan: &Plan) -> Stop {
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

    #[inline(never)]
    fn peek_rare(&mut self, item: Item) -> Result<Peeked<Option<&'static Plan>>, Stop> {
        Ok(Peeked::Built(match item.index() {
            FREE => self.named(self.schemas.free, item.bits, 0)?,
            TIE => self.named(self.schemas.tie, item.bits, 1)?,
            KEY => {
                // SAFETY: this item holds a live object.
                let key = unsafe { Any::object(item.bits) };
                if self.number_of(key).is_none() {
                    return Ok(Peeked::Built(self.by_identity(key)?));
                }
                // The importer has its node, or finds a cycle.
                return Ok(Peeked::Object(Some(item.bits as usize), None));
            }
            TUPLE | ITEM_CHAIN | ENTRY_CHAIN => return Ok(Peeked::Object(None, None)),
            UNREAD => {
                self.with_arena(|arena| arena.build(SchemaId::OPAQUE, Identity::Fresh, []))?
            }
            _ => self.rare_leaf(item.value())?,
        }))
    }
}

impl Source for Graph<'_, '_> {
    type Item = Item;
    /// `None` for a container or a tensor.
    type Plan = Option<&'static Plan>;
    type Error = Stop;

    #[inline(always)]
    fn with_arena<T>(&mut self, use_arena: impl FnOnce(&mut Arena) -> T) -> T {
        state::with_arena(self.py, use_arena)
    }

    #[inline(always)]
    fn peek(&mut self, item: &Item) -> Result<Peeked<Self::Plan>, Stop> {
        let value = item.value();
        let plan = match item.index() {
            index::FIRST_DECLARED.. => Some(self.plan(value)?),
            index::ARRAY | index::LIST | index::MAP | index::DICT | index::TENSOR => None,
            _ => match self.common_leaf(value)? {
                Some(leaf) => return Ok(Peeked::Built(leaf)),
                None => return self.peek_rare(*item),
            },
        };
        Ok(Peeked::Object(item.shared_address().map(|address| address as usize), plan))
    }

    #[inline(always)]
    fn open(
        &mut self,
        item: &Item,
        plan: Self::Plan,
        children: &mut Vec<Item>,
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
        self.hold_if_careful(&children[start..]);
        children[start..].iter().take(8).for_each(|child| prefetch(child.bits as usize));
        Ok(Opened::Node(schema, Identity::Fresh))
    }

    #[inline(always)]
    fn built(&mut self, item: &Item, _: SchemaId, node: &Term) {
        if self.reading.is_shown && item.value().is_object() {
            let held = Attached::Tvm(self.hold(item.value()));
            state::with(self.py, |state| state.attach(node, held));
        }
    }
}
