//! Terms that are built at once where they can be, and otherwise left to the importer.
//!
//! Only a nested region, an outside symbol or a very deep attribute has to wait, since it may be of
//! any depth or lead back to itself. So most operations never pass through the importer.

use std::marker::PhantomData;
use std::rc::Rc;

use host::{Object, Owned};
use pyo3::prelude::*;
use structhash::{Arena, Identity, Importer, Opened, Peeked, SchemaId, Source, Term};

use super::frontend::{Failed, Result};
use super::vocabulary::Layout;

/// A term that is either built, or waits for the importer. `W` is the work that cannot be done at
/// once.
// These are moved often, and a full word of tag keeps those moves aligned.
#[repr(u64)]
pub enum LazyTerm<W> {
    Ready(Owned),
    Later(Rc<Later<W>>),
}

pub enum Later<W> {
    Work(W),
    Node { schema: SchemaId, children: Vec<LazyTerm<W>>, who: Who },
}

/// Which variable a node is, and the user's object that it stands for.
pub struct Who {
    pub identity: Identity,
    pub origin: Option<Object>,
}

impl Who {
    pub const NEW: Self = Self { identity: Identity::Fresh, origin: None };

    #[inline(always)]
    fn attach_origin(&self, py: Python<'_>, node: &Term) {
        if let Some(origin) = &self.origin {
            host::attach_origin(py, node, origin);
        }
    }
}

impl<W> Clone for LazyTerm<W> {
    #[inline(always)]
    fn clone(&self) -> Self {
        match self {
            Self::Ready(term) => {
                // SAFETY: an `Owned` is not `Send`, so it never reaches code that runs without the GIL.
                Self::Ready(Owned::retain(unsafe { Python::assume_attached() }, term))
            }
            Self::Later(later) => Self::Later(later.clone()),
        }
    }
}

impl<W> LazyTerm<W> {
    pub fn work(work: W) -> Self {
        Self::Later(Rc::new(Later::Work(work)))
    }

    #[inline(always)]
    pub fn record(py: Python<'_>, layout: &Layout, who: Who, fields: &[&Self]) -> Result<Self> {
        Self::node(py, layout.schema, who, layout.picks.iter().map(|&at| fields[at as usize]))
    }

    #[inline(always)]
    pub fn collection(py: Python<'_>, schema: SchemaId, items: &[Self]) -> Result<Self> {
        Self::node(py, schema, Who::NEW, items.iter())
    }

    /// Like [`LazyTerm::collection`], without counting references to many items twice.
    pub fn tuple_of(py: Python<'_>, children: Vec<Self>) -> Result<Self> {
        let (schema, who) = (SchemaId::TUPLE, Who::NEW);
        if children.iter().any(|child| child.ready().is_none()) {
            return Ok(Self::Later(Rc::new(Later::Node { schema, children, who })));
        }
        let terms = children.into_iter().map(|child| match child {
            Self::Ready(term) => term.into_term(),
            Self::Later(_) => unreachable!("they are all ready"),
        });
        let tuple = host::with_arena(py, |arena| arena.build_transient(schema, terms))?;
        Ok(Self::Ready(Owned::new(tuple)))
    }

    #[inline(always)]
    pub fn ready(&self) -> Option<&Term> {
        if let Self::Ready(term) = self { Some(term) } else { None }
    }

    #[inline(always)]
    fn node<'a>(
        py: Python<'_>,
        schema: SchemaId,
        who: Who,
        children: impl Iterator<Item = &'a Self> + Clone,
    ) -> Result<Self>
    where
        W: 'a,
    {
        if children.clone().any(|child| child.ready().is_none()) {
            let children = children.cloned().collect();
            return Ok(Self::Later(Rc::new(Later::Node { schema, children, who })));
        }
        let terms = children.filter_map(Self::ready);
        let node = host::with_arena(py, |arena| arena.transient_node(schema, who.identity, terms))?;
        who.attach_origin(py, &node);
        Ok(Self::Ready(Owned::new(node)))
    }
}

/// Does the work that was put off.
pub trait Worker {
    type Work;

    /// If the work is to read a variable, which may be met again inside itself, its address and
    /// who it is.
    fn variable(_work: &Self::Work) -> Option<(usize, &Who)> {
        None
    }

    /// Like [`Source::open`].
    fn work(
        &mut self,
        work: &Self::Work,
        children: &mut Vec<LazyTerm<Self::Work>>,
    ) -> Result<Opened>;
}

/// Builds lazy terms, remembering the variables among them for as long as it lives.
pub struct Finisher<'py, W> {
    py: Python<'py>,
    importer: Importer<LazyTerm<W>>,
}

impl<'py, W> Finisher<'py, W> {
    pub fn new(py: Python<'py>) -> Self {
        Self { py, importer: Importer::default() }
    }

    #[inline]
    pub fn finish(
        &mut self,
        worker: &mut impl Worker<Work = W>,
        part: LazyTerm<W>,
    ) -> Result<Owned> {
        match part {
            LazyTerm::Ready(term) => Ok(term),
            later => {
                let term = self.importer.import(&mut LazySource { py: self.py, worker }, later);
                term.map(Owned::new).map_err(|failure| failure.error)
            }
        }
    }
}

impl<W> Drop for Finisher<'_, W> {
    fn drop(&mut self) {
        self.importer.clear(&mut LazySource { py: self.py, worker: &mut Idle(PhantomData) });
    }
}

/// Clearing an importer takes a source, but gives it no work.
struct Idle<W>(PhantomData<W>);

impl<W> Worker for Idle<W> {
    type Work = W;

    fn work(&mut self, _: &W, _: &mut Vec<LazyTerm<W>>) -> Result<Opened> {
        unreachable!("nothing is opened")
    }
}

struct LazySource<'a, 'py, T> {
    py: Python<'py>,
    worker: &'a mut T,
}

impl<T: Worker> Source for LazySource<'_, '_, T> {
    type Item = LazyTerm<T::Work>;
    type Plan = Rc<Later<T::Work>>;
    type Error = Failed;

    #[inline(always)]
    fn with_arena<R>(&mut self, use_arena: impl FnOnce(&mut Arena) -> R) -> R {
        host::with_arena(self.py, use_arena)
    }

    #[inline]
    fn peek(&mut self, part: &Self::Item) -> Result<Peeked<Self::Plan>> {
        let later = match part {
            LazyTerm::Ready(term) => {
                return Ok(Peeked::Built(Owned::retain(self.py, term).into_term()));
            }
            LazyTerm::Later(later) => later,
        };
        let variable = if let Later::Work(work) = &**later { T::variable(work) } else { None };
        // One reference is its parent's, and one is the item's. With no other, it is not shared.
        let own = (Rc::strong_count(later) > 2).then(|| Rc::as_ptr(later).addr());
        Ok(Peeked::Object(variable.map(|(address, _)| address).or(own), later.clone()))
    }

    fn open(
        &mut self,
        _: &Self::Item,
        later: Self::Plan,
        children: &mut Vec<Self::Item>,
    ) -> Result<Opened> {
        match &*later {
            Later::Work(work) => self.worker.work(work, children),
            Later::Node { schema, children: parts, who } => {
                children.extend_from_slice(parts);
                Ok(Opened::Node(*schema, who.identity))
            }
        }
    }

    fn built(&mut self, part: &Self::Item, _: SchemaId, node: &Term) {
        let LazyTerm::Later(later) = part else { return };
        let who = match &**later {
            Later::Work(work) => T::variable(work).map(|(_, who)| who),
            Later::Node { who, .. } => Some(who),
        };
        who.inspect(|who| who.attach_origin(self.py, node));
    }
}
