//! Colour refinement: splits vertices into ordered cells, until those of one cell have the same
//! edges into every cell.
//!
//! Each choice goes by the positions of cells and never by the numbers of vertices, so isomorphic
//! graphs get corresponding cells. As in Hopcroft's algorithm, the largest piece of a split cell
//! need not split others, and so a vertex has its edges read a logarithmic number of times.

use std::collections::VecDeque;
use std::ops::Range;

use hashbrown::HashMap;

/// Each vertex's edges, in both directions.
pub struct Adjacency {
    starts: Vec<usize>,
    /// The vertex at the other end, and a tag for the edge's position and direction.
    ends: Vec<(usize, usize)>,
}

impl Adjacency {
    /// An edge is its source, its position there and its target.
    pub fn new(vertices: usize, edges: impl Iterator<Item = [usize; 3]> + Clone) -> Self {
        let halves = edges.flat_map(|[from, position, to]| {
            [(from, to, 2 * position), (to, from, 2 * position + 1)]
        });
        let mut starts = vec![0; vertices + 1];
        halves.clone().for_each(|(vertex, ..)| starts[vertex] += 1);
        (0..vertices).for_each(|vertex| starts[vertex + 1] += starts[vertex]);
        let mut ends = vec![(0, 0); starts[vertices]];
        for (vertex, other, tag) in halves {
            starts[vertex] -= 1;
            ends[starts[vertex]] = (other, tag);
        }
        Self { starts, ends }
    }

    pub fn of(&self, vertex: usize) -> &[(usize, usize)] {
        &self.ends[self.starts[vertex]..self.starts[vertex + 1]]
    }
}

pub struct Partition<'a> {
    adjacency: &'a Adjacency,
    /// The vertices, cell by cell.
    vertices: Vec<usize>,
    positions: Vec<usize>,
    cell_of: Vec<usize>,
    cells: Vec<Cell>,
    /// The cells that have yet to split others.
    queue: VecDeque<usize>,
}

struct Cell {
    range: Range<usize>,
    is_queued: bool,
}

impl<'a> Partition<'a> {
    /// The coarsest stable partition in which vertices are sorted by a key.
    pub fn new<K: Ord>(adjacency: &'a Adjacency, key: impl Fn(usize) -> K) -> Self {
        let count = adjacency.starts.len() - 1;
        let mut vertices: Vec<_> = (0..count).collect();
        vertices.sort_by_cached_key(|&vertex| key(vertex));
        let (mut positions, mut cell_of, mut cells) = (vec![0; count], vec![0; count], Vec::new());
        let mut start = 0;
        for members in vertices.chunk_by(|&a, &b| key(a) == key(b)) {
            for (position, &vertex) in (start..).zip(members) {
                (positions[vertex], cell_of[vertex]) = (position, cells.len());
            }
            cells.push(Cell { range: start..start + members.len(), is_queued: true });
            start += members.len();
        }
        let queue = (0..cells.len()).collect();
        let mut partition = Self { adjacency, vertices, positions, cell_of, cells, queue };
        partition.refine();
        partition
    }

    /// For each vertex, the position at which its cell starts.
    pub fn colours(&self) -> Vec<usize> {
        self.cell_of.iter().map(|&cell| self.cells[cell].range.start).collect()
    }

    /// Whether a vertex shares its cell.
    pub fn is_tied(&self, vertex: usize) -> bool {
        self.cells[self.cell_of[vertex]].range.len() > 1
    }

    /// Gives each vertex a cell of its own, by singling out the lowest number in the first cell that
    /// has several. Where a symmetry of the graph swaps those, the choice makes no difference.
    pub fn break_ties(&mut self) {
        // A cell only ever loses members, so it is sorted once.
        let mut candidates = HashMap::<usize, Vec<usize>>::new();
        for position in 0..self.vertices.len() {
            while self.is_tied(self.vertices[position]) {
                let cell = self.cell_of[self.vertices[position]];
                let members = candidates.entry(cell).or_insert_with(|| {
                    let mut members = self.vertices[self.cells[cell].range.clone()].to_vec();
                    members.sort_unstable_by(|a, b| b.cmp(a));
                    members
                });
                let chosen = members.pop().expect("the cell has members");
                if self.cell_of[chosen] == cell {
                    self.split(cell, &[chosen], |_, _| true);
                    self.refine();
                }
            }
        }
    }

    fn refine(&mut self) {
        // Each edge into the splitter, by the start of its other end's cell, that end and its tag.
        let mut hits = Vec::<[usize; 3]>::new();
        while let Some(splitter) = self.queue.pop_front() {
            self.cells[splitter].is_queued = false;
            let members = &self.vertices[self.cells[splitter].range.clone()];
            hits.clear();
            for &(other, tag) in members.iter().flat_map(|&member| self.adjacency.of(member)) {
                if self.is_tied(other) {
                    hits.push([self.cells[self.cell_of[other]].range.start, other, tag]);
                }
            }
            hits.sort_unstable();
            for in_cell in hits.chunk_by(|a, b| a[0] == b[0]) {
                let mut by_vertex: Vec<_> = in_cell.chunk_by(|a, b| a[1] == b[1]).collect();
                by_vertex.sort_by(|a, b| tags(a).cmp(tags(b)));
                let touched: Vec<_> = by_vertex.iter().map(|hits| hits[0][1]).collect();
                let are_alike = |a: usize, b: usize| tags(by_vertex[a]).eq(tags(by_vertex[b]));
                self.split(self.cell_of[touched[0]], &touched, are_alike);
            }
        }
    }

    /// Moves some members of a cell to its front, and makes a cell of each run of them that are
    /// alike, which is asked by their indices in `touched`.
    fn split(&mut self, cell: usize, touched: &[usize], are_alike: impl Fn(usize, usize) -> bool) {
        let Range { start, end } = self.cells[cell].range;
        for (position, &vertex) in (start..).zip(touched) {
            let (displaced, vacated) = (self.vertices[position], self.positions[vertex]);
            self.vertices.swap(position, vacated);
            (self.positions[displaced], self.positions[vertex]) = (vacated, position);
        }
        // The last piece stays the old cell, so members that were not touched cost nothing.
        let (first_new, mut first) = (self.cells.len(), 0);
        for next in 1..=touched.len() {
            if start + next < end && (next == touched.len() || !are_alike(next - 1, next)) {
                let new = self.cells.len();
                touched[first..next].iter().for_each(|&vertex| self.cell_of[vertex] = new);
                self.cells.push(Cell { range: start + first..start + next, is_queued: false });
                first = next;
            }
        }
        self.cells[cell].range.start += first;
        let pieces = (first_new..self.cells.len()).chain([cell]);
        let spared = match self.cells[cell].is_queued {
            true => Some(cell),
            false => pieces.clone().max_by_key(|&piece| self.cells[piece].range.len()),
        };
        for piece in pieces.filter(|&piece| Some(piece) != spared) {
            self.cells[piece].is_queued = true;
            self.queue.push_back(piece);
        }
    }
}

fn tags(hits: &[[usize; 3]]) -> impl Iterator<Item = usize> {
    hits.iter().map(|hit| hit[2])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Refines by whole rounds, with every vertex looked at in each.
    fn naive_colours(adjacency: &Adjacency, mut colours: Vec<usize>) -> Vec<usize> {
        for _ in 0..colours.len() {
            let describe = |vertex: usize| {
                let ends = adjacency.of(vertex).iter();
                let mut ends: Vec<_> = ends.map(|&(other, tag)| (colours[other], tag)).collect();
                ends.sort_unstable();
                (colours[vertex], ends)
            };
            let all: Vec<_> = (0..colours.len()).map(describe).collect();
            colours = all.iter().map(|one| all.iter().position(|it| it == one).unwrap()).collect();
        }
        colours
    }

    #[test]
    fn cells_are_those_of_naive_refinement_however_vertices_are_numbered() {
        let mut state = 1_u64;
        let mut below = |bound: usize| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) as usize % bound
        };
        for _ in 0..500 {
            let count = 1 + below(14);
            let edges: Vec<_> =
                (0..below(2 * count)).map(|_| [below(count), below(2), below(count)]).collect();
            let keys: Vec<_> = (0..count).map(|_| below(8) / 7).collect();
            let adjacency = Adjacency::new(count, edges.iter().copied());
            let colours = Partition::new(&adjacency, |vertex| keys[vertex]).colours();
            let first_alike = |colour| colours.iter().position(|it| it == colour).unwrap();
            let firsts: Vec<_> = colours.iter().map(first_alike).collect();
            assert_eq!(firsts, naive_colours(&adjacency, keys.clone()));

            let flip = |vertex: usize| count - 1 - vertex;
            let flipped = edges.iter().rev().map(|&[from, at, to]| [flip(from), at, flip(to)]);
            let adjacency = Adjacency::new(count, flipped);
            let mut partition = Partition::new(&adjacency, |vertex| keys[flip(vertex)]);
            assert!(partition.colours().iter().rev().eq(&colours));

            partition.break_ties();
            assert!(!(0..count).any(|vertex| partition.is_tied(vertex)));
        }
    }
}
