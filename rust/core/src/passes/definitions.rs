//! Merging definitions that are equal but for their names.
//!
//! Candidates of one table that have one canonical form start in one class. A class is then split
//! until its members refer, position by position, to the same classes. What is left is the coarsest
//! merging that holds, so callers of equal functions, and equal recursive ones, need no rounds of
//! their own.

use hashbrown::HashMap;

use super::canonical::Canonicalizer;
use super::{Lists, Program, Traits};

/// A definition that may merge, because nothing depends on its address or changes it.
#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    /// The operation that defines it.
    pub definition: u32,
    /// Who needs its name.
    pub linkage: Linkage,
}

/// What must be left of a definition. Of equal ones, the first with the most needs is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Linkage {
    /// It stays, and so do the references to it.
    Pinned,
    /// It stays, for code outside.
    Exported,
    /// Nothing.
    Private,
}

/// One step of a plan: make the references to `duplicate` refer to `kept`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Redirect {
    /// The definition that is no longer referred to.
    pub duplicate: u32,
    /// An equal definition of the same table.
    pub kept: u32,
    /// Whether to remove `duplicate` too.
    pub is_removed: bool,
}

impl Program {
    /// Plans the merging of equal candidates, each given once. If `is_commutative`, operands that
    /// commute match in any order.
    pub fn dedup(&self, candidates: &[Candidate], is_commutative: bool) -> Vec<Redirect> {
        let indices: HashMap<u32, u32> =
            candidates.iter().map(|candidate| candidate.definition).zip(0..).collect();
        let mut canonicalizer = Canonicalizer::new(self, is_commutative);
        let (mut forms, mut classes) = (HashMap::new(), Classes::default());
        // For each reference between candidates: its target, and its source and position.
        let (mut targets, mut sources) = (Vec::new(), Vec::new());
        for (index, &Candidate { definition, .. }) in (0..).zip(candidates) {
            let can_go =
                self.is(definition, Traits::DEFINITION) && self.results(definition).is_empty();
            let form =
                can_go.then(|| canonicalizer.canonicalize(definition, |_| false, |value| value));
            let Some(mut form) = form.flatten() else {
                classes.add(classes.members.len());
                continue;
            };
            for (position, target) in (0..).zip(form.references) {
                let candidate = indices.get(&target);
                form.words.push(if candidate.is_some() { super::NONE } else { target });
                targets.extend(candidate);
                sources.extend(candidate.map(|_| (index, position)));
            }
            form.words.push(self.at(definition).block);
            let class = *forms.entry(form.words).or_insert(classes.members.len());
            classes.add(class);
        }
        let incoming = Lists::from_pairs(candidates.len(), targets.iter().copied().zip(0..));
        classes.refine(&incoming, &sources);

        let mut is_referred_to = vec![false; self.operations.len()];
        let references = self.links.iter().flat_map(|to| to.references.iter().chain(&to.callee));
        references.for_each(|&target| is_referred_to[target as usize] = true);
        let mut redirects = Vec::new();
        for members in &classes.members {
            let members = members.iter().map(|&index| candidates[index as usize]);
            let best = members.clone().min_by_key(|member| (member.linkage, member.definition));
            let kept = best.expect("no class is empty").definition;
            for Candidate { definition: duplicate, linkage } in members {
                let is_removed = linkage == Linkage::Private;
                let is_moved = linkage == Linkage::Exported && is_referred_to[duplicate as usize];
                if duplicate != kept && (is_removed || is_moved) {
                    redirects.push(Redirect { duplicate, kept, is_removed });
                }
            }
        }
        redirects.sort_unstable_by_key(|redirect| redirect.duplicate);
        redirects
    }
}

#[derive(Default)]
struct Classes {
    members: Vec<Vec<u32>>,
    /// By candidate: its class, and its position among the members.
    places: Vec<(usize, usize)>,
}

impl Classes {
    /// Puts the next candidate in a class, which may be the next new one.
    fn add(&mut self, class: usize) {
        self.places.push((0, 0));
        self.join(self.places.len() as u32 - 1, class);
    }

    fn join(&mut self, candidate: u32, class: usize) {
        if class == self.members.len() {
            self.members.push(Vec::new());
        }
        self.places[candidate as usize] = (class, self.members[class].len());
        self.members[class].push(candidate);
    }

    fn leave(&mut self, candidate: u32) {
        let (class, position) = self.places[candidate as usize];
        self.members[class].swap_remove(position);
        if let Some(&moved) = self.members[class].get(position) {
            self.places[moved as usize].1 = position;
        }
    }

    /// Hopcroft's method: of a class that has split others already, only the smaller half need do
    /// so again, so each reference is looked at a logarithmic number of times.
    fn refine(&mut self, incoming: &Lists, sources: &[(u32, u32)]) {
        let mut pending: Vec<usize> = (0..self.members.len()).collect();
        let mut is_pending = vec![true; pending.len()];
        while let Some(splitter) = pending.pop() {
            is_pending[splitter] = false;
            let references = self.members[splitter].iter().flat_map(|&member| &incoming[member]);
            let mut references: Vec<_> = references
                .map(|&reference| sources[reference as usize])
                .map(|(source, position)| (position, source))
                .collect();
            references.sort_unstable();
            for at_position in references.chunk_by_mut(|a, b| a.0 == b.0) {
                // The position is no longer needed, so the source's class takes its place.
                at_position.iter_mut().for_each(|at| at.0 = self.places[at.1 as usize].0 as u32);
                at_position.sort_unstable();
                for part in at_position.chunk_by(|a, b| a.0 == b.0) {
                    let (old, new) = (part[0].0 as usize, self.members.len());
                    if part.len() == self.members[old].len() {
                        continue;
                    }
                    for &(_, source) in part {
                        self.leave(source);
                        self.join(source, new);
                    }
                    let is_smaller = part.len() <= self.members[old].len();
                    let next = if is_pending[old] || is_smaller { new } else { old };
                    is_pending.push(false);
                    is_pending[next] = true;
                    pending.push(next);
                }
            }
        }
    }
}
