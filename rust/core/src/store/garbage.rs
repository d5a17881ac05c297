//! Trial deletion, over cells and the embedder's objects together.
//!
//! Explore all that some roots reach, and count the references met on the way. Whatever has more
//! than those is held from outside, and keeps alive what it reaches. The rest is garbage.

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::{Id, Store};
use crate::{Arena, Error, Result, Term};

/// The embedder's counted objects, each named by its address. Leaving out a reference only hides
/// garbage.
pub trait Heap {
    /// The object that a node with this attachment, which may be zero, keeps alive.
    fn attached(&self, attachment: u32) -> Option<usize>;

    /// How many references to an object there are.
    fn reference_count(&self, object: usize) -> usize;

    /// Visits each object that an object holds a reference to.
    fn each_object(&self, object: usize, visit: &mut dyn FnMut(usize));

    /// Visits each term that an object owns. All must be of the arena that asks.
    fn each_term(&self, object: usize, visit: &mut dyn FnMut(&Term));
}

/// Connected nodes and objects that only each other refer to. It keeps a reference to each node
/// until [`Arena::release_island`].
#[derive(Default)]
#[must_use = "its nodes stay in the arena until it is released"]
pub struct Island {
    /// Both are sorted. Most islands are tiny.
    cells: SmallVec<Id, 4>,
    objects: SmallVec<usize, 4>,
}

impl Island {
    /// The embedder's objects in it.
    pub fn objects(&self) -> &[usize] {
        &self.objects
    }

    fn contains(&self, vertex: Vertex) -> bool {
        match vertex {
            Vertex::Cell(id) => self.cells.binary_search_by_key(&id.0, |cell| cell.0).is_ok(),
            Vertex::Object(object) => self.objects.binary_search(&object).is_ok(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Vertex {
    Cell(Id),
    Object(usize),
}

struct Explored {
    vertex: Vertex,
    /// The references to it that were not met. Once the trial is over, zero means garbage.
    unexplained: u32,
    end_of_edges: u32,
}

#[derive(Default)]
pub(super) struct Trial {
    explored: Vec<Explored>,
    edges: Vec<u32>,
    /// Has an entry only for what can be met twice.
    positions: HashMap<Vertex, u32>,
}

impl Trial {
    /// The roots get the first positions, in order.
    pub fn run(
        store: &Store,
        heap: &impl Heap,
        roots: impl Iterator<Item = Vertex>,
    ) -> Result<Self> {
        let references = |vertex| store.references(heap, vertex);
        let mut trial = Self::default();
        for root in roots {
            trial.position(root, references(root), true)?;
        }
        let mut next = 0;
        while let Some(&Explored { vertex, .. }) = trial.explored.get(next) {
            let mut outcome = Ok(());
            store.each_referent(heap, vertex, |target| {
                if outcome.is_ok() {
                    outcome = trial.add_edge(target, references(target));
                }
            });
            outcome?;
            trial.explored[next].end_of_edges = trial.edges.len() as u32;
            next += 1;
        }
        trial.spread_life()?;
        Ok(trial)
    }

    fn position(&mut self, vertex: Vertex, references: u32, is_root: bool) -> Result<u32> {
        if let Some(&known) = self.positions.get(&vertex) {
            return Ok(known);
        }
        let position = self.explored.len() as u32;
        if is_root || references > 1 {
            self.positions.try_reserve(1)?;
            self.positions.insert(vertex, position);
        }
        self.explored.try_reserve(1)?;
        self.explored.push(Explored { vertex, unexplained: references, end_of_edges: 0 });
        Ok(position)
    }

    fn add_edge(&mut self, target: Vertex, references: u32) -> Result<()> {
        if self.edges.len() >= 1 << 31 {
            return Err(Error::Limit("a collection follows fewer than 2^31 references"));
        }
        let position = self.position(target, references, false)?;
        let unexplained = &mut self.explored[position as usize].unexplained;
        *unexplained = unexplained.wrapping_sub(1);
        self.edges.try_reserve(1)?;
        self.edges.push(position);
        Ok(())
    }

    fn edges_of(&self, position: usize) -> std::ops::Range<usize> {
        let start = position.checked_sub(1).map_or(0, |before| self.explored[before].end_of_edges);
        start as usize..self.explored[position].end_of_edges as usize
    }

    fn spread_life(&mut self) -> Result<()> {
        let mut alive = Vec::new();
        alive.try_reserve_exact(self.explored.len())?;
        alive.extend((0..self.explored.len() as u32).filter(|&at| !self.is_garbage(at as usize)));
        while let Some(position) = alive.pop() {
            for &target in &self.edges[self.edges_of(position as usize)] {
                if std::mem::replace(&mut self.explored[target as usize].unexplained, 1) == 0 {
                    alive.push(target);
                }
            }
        }
        Ok(())
    }

    pub fn is_garbage(&self, position: usize) -> bool {
        self.explored[position].unexplained == 0
    }

    fn garbage(&self) -> impl Iterator<Item = (usize, Vertex)> {
        let all = self.explored.iter().map(|explored| explored.vertex).enumerate();
        all.filter(|&(position, _)| self.is_garbage(position))
    }

    /// Groups the garbage into islands. One in which no node keeps an object alive is left out, as
    /// the embedder's collector frees it without help.
    fn sort_into_islands(&self, store: &Store, heap: &impl Heap) -> Result<Vec<Island>> {
        let mut leaders = Vec::new();
        if self.garbage().next().is_some() {
            leaders.try_reserve_exact(self.explored.len())?;
            leaders.extend(0..self.explored.len());
        }
        for (position, _) in self.garbage() {
            let targets = self.edges[self.edges_of(position)].iter().map(|&target| target as usize);
            for target in targets.filter(|&target| self.is_garbage(target)) {
                let joined = leader(&mut leaders, target);
                leaders[joined] = leader(&mut leaders, position);
            }
        }

        // In the order met, so that what was made together is freed together.
        let mut islands = Vec::<Island>::new();
        let mut numbers: Vec<u32> =
            bytemuck::try_zeroed_vec(leaders.len()).map_err(|()| Error::OutOfMemory)?;
        for (position, vertex) in self.garbage() {
            let number = &mut numbers[leader(&mut leaders, position)];
            if *number == 0 {
                islands.try_reserve(1)?;
                islands.push(Island::default());
                *number = islands.len() as u32;
            }
            let island = &mut islands[*number as usize - 1];
            match vertex {
                Vertex::Object(object) => try_push(&mut island.objects, object)?,
                Vertex::Cell(id) => try_push(&mut island.cells, id)?,
            }
        }
        let keeps_an_object = |&id: &Id| heap.attached(store.cell(id).attachment).is_some();
        islands.retain(|island| island.cells.iter().any(keeps_an_object));
        for island in &mut islands {
            island.cells.sort_unstable_by_key(|cell| cell.0);
            island.objects.sort_unstable();
        }
        Ok(islands)
    }
}

fn try_push<T, const N: usize>(list: &mut SmallVec<T, N>, item: T) -> Result<()> {
    list.try_reserve(1).map_err(|_| Error::OutOfMemory)?;
    list.push(item);
    Ok(())
}

fn leader(leaders: &mut [usize], mut member: usize) -> usize {
    while leaders[member] != member {
        leaders[member] = leaders[leaders[member]];
        member = leaders[member];
    }
    member
}

impl Store {
    fn references(&self, heap: &impl Heap, vertex: Vertex) -> u32 {
        match vertex {
            Vertex::Cell(id) => self.cell(id).references,
            Vertex::Object(object) => heap.reference_count(object).try_into().unwrap_or(u32::MAX),
        }
    }

    /// Passes over scalars, which lead nowhere and are shared by all.
    fn each_referent(&self, heap: &impl Heap, vertex: Vertex, mut visit: impl FnMut(Vertex)) {
        let mut visit_cell = |id: Id| {
            if !id.is_immediate() && !self.cell(id).schema().is_scalar() {
                visit(Vertex::Cell(id));
            }
        };
        match vertex {
            Vertex::Cell(id) => {
                self.owned_children(id).for_each(visit_cell);
                if let Some(object) = heap.attached(self.cell(id).attachment) {
                    visit(Vertex::Object(object));
                }
            }
            Vertex::Object(object) => {
                heap.each_term(object, &mut |term| visit_cell(term.id_anywhere()));
                heap.each_object(object, &mut |target| visit(Vertex::Object(target)));
            }
        }
    }
}

impl Arena {
    /// Finds the cycles that run through both nodes and the embedder's objects, among all that
    /// `roots` lead to. It frees nothing: that is for the embedder's own collector.
    pub fn find_garbage(&mut self, heap: &impl Heap, roots: &[usize]) -> Result<Vec<Island>> {
        let trial = Trial::run(&self.store, heap, roots.iter().copied().map(Vertex::Object))?;
        let islands = trial.sort_into_islands(&self.store, heap)?;
        for &id in islands.iter().flat_map(|island| &island.cells) {
            self.store.retain(id);
        }
        Ok(islands)
    }

    /// Whether it is still true that nothing outside leads into an island. The embedder must hold
    /// exactly one reference of its own to each of the island's objects.
    pub fn is_cut_off(&self, island: &Island, heap: &impl Heap) -> bool {
        let cells = island.cells.iter().copied().map(Vertex::Cell);
        let vertices = cells.chain(island.objects.iter().copied().map(Vertex::Object));
        // Nothing has fewer references than we can explain, so equal sums mean that none has more.
        let (mut references, mut explained) = (0u64, 0);
        for vertex in vertices {
            references += u64::from(self.store.references(heap, vertex));
            explained += 1;
            self.store.each_referent(heap, vertex, |target| {
                explained += u64::from(island.contains(target));
            });
        }
        references == explained
    }

    /// The objects that an island's nodes keep alive, once for each node.
    pub fn attached_to(&self, island: &Island, heap: &impl Heap) -> impl Iterator<Item = usize> {
        island.cells.iter().filter_map(|&id| heap.attached(self.store.cell(id).attachment))
    }

    /// Gives up an island's references.
    pub fn release_island(&mut self, island: Island) {
        island.cells.into_iter().for_each(|id| self.store.release(id));
    }
}
