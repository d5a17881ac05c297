//! Sorting by a comparison that is costly and may fail.

use std::cmp::Ordering;

use slab::Slab;
use smallvec::SmallVec;

use crate::Result;

/// A stable merge sort. The standard one cannot be left early.
pub(crate) fn try_sort(
    items: &mut [u32],
    compare: &mut impl FnMut(u32, u32) -> Result<Ordering>,
) -> Result<()> {
    if items.len() < 2 {
        return Ok(());
    }
    let middle = items.len() / 2;
    try_sort(&mut items[..middle], compare)?;
    try_sort(&mut items[middle..], compare)?;
    if compare(items[middle - 1], items[middle])?.is_le() {
        return Ok(());
    } else if let [a, b] = items {
        std::mem::swap(a, b);
        return Ok(());
    }
    let (left, mut right) = (SmallVec::<u32, 16>::from(&items[..middle]), middle);
    for (taken, &item) in left.iter().enumerate() {
        while right < items.len() && compare(item, items[right])?.is_gt() {
            items[taken + right - middle] = items[right];
            right += 1;
        }
        items[taken + right - middle] = item;
    }
    Ok(())
}

const BLOCK_LEN: usize = 512;

/// Small numbers in an order of the caller's, which it can tell again without comparing.
#[derive(Default)]
pub(crate) struct SortedList {
    blocks: Slab<Block>,
    /// The blocks in order. None is empty.
    order: Vec<usize>,
    /// By member.
    block_of: Vec<u32>,
}

struct Block {
    /// Where it is in `order`.
    index: usize,
    members: Vec<u32>,
}

pub(crate) enum Search {
    Found(u32),
    Absent(Gap),
}

/// A block's index, and a place in it.
pub(crate) struct Gap(usize, usize);

impl SortedList {
    /// `compare` says how what is sought stands to a member.
    pub fn search(&self, mut compare: impl FnMut(u32) -> Result<Ordering>) -> Result<Search> {
        let members = |index: usize| &self.blocks[self.order[index]].members;
        if self.order.is_empty() {
            return Ok(Search::Absent(Gap(0, 0)));
        }
        let mut bisect = |mut low: usize, mut high: usize, member: &dyn Fn(usize) -> u32| {
            while low < high {
                let middle = low.midpoint(high);
                match compare(member(middle))? {
                    Ordering::Less => high = middle,
                    Ordering::Equal => return Ok(Err(member(middle))),
                    Ordering::Greater => low = middle + 1,
                }
            }
            Result::Ok(Ok(low))
        };
        let index = match bisect(1, self.order.len(), &|index| members(index)[0])? {
            Ok(next) => next - 1,
            Err(found) => return Ok(Search::Found(found)),
        };
        let place = bisect(0, members(index).len(), &|place| members(index)[place])?;
        Ok(place.map_or_else(Search::Found, |place| Search::Absent(Gap(index, place))))
    }

    pub fn insert(&mut self, Gap(index, place): Gap, member: u32) {
        self.block_of.resize(self.block_of.len().max(member as usize + 1), 0);
        let Some(&block) = self.order.get(index) else { return self.add_block(0, vec![member]) };
        self.block_of[member as usize] = block as u32;
        let members = &mut self.blocks[block].members;
        members.insert(place, member);
        if members.len() == BLOCK_LEN {
            let later = members.split_off(BLOCK_LEN / 2);
            self.add_block(index + 1, later);
        }
    }

    pub fn remove(&mut self, member: u32) {
        let (block, place) = (self.block_of[member as usize] as usize, self.place(member));
        self.blocks[block].members.remove(place);
        if self.blocks[block].members.is_empty() {
            let index = self.blocks.remove(block).index;
            self.order.remove(index);
            self.renumber_from(index);
        }
    }

    pub fn compare(&self, a: u32, b: u32) -> Ordering {
        let index = |member| self.block(member).index;
        index(a).cmp(&index(b)).then_with(|| self.place(a).cmp(&self.place(b)))
    }

    fn block(&self, member: u32) -> &Block {
        &self.blocks[self.block_of[member as usize] as usize]
    }

    fn place(&self, member: u32) -> usize {
        // Whole chunks are tested without a branch for each member.
        let members = &self.block(member).members;
        let holds = |chunk: &[u32]| chunk.iter().fold(false, |is_in, &it| is_in | (it == member));
        let start = 32 * members.chunks(32).position(holds).expect("a member is in its block");
        start + members[start..].iter().take_while(|&&other| other != member).count()
    }

    fn add_block(&mut self, index: usize, members: Vec<u32>) {
        let block = self.blocks.vacant_key();
        members.iter().for_each(|&member| self.block_of[member as usize] = block as u32);
        self.order.insert(index, self.blocks.insert(Block { index, members }));
        self.renumber_from(index);
    }

    fn renumber_from(&mut self, first: usize) {
        for (index, &block) in self.order.iter().enumerate().skip(first) {
            self.blocks[block].index = index;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scrambled(number: u32) -> u32 {
        number.wrapping_mul(0x9e37_79b9) >> 20
    }

    #[test]
    fn the_sort_is_the_standard_stable_one() {
        for len in (0..40).chain([5000]) {
            let (mut ours, mut expected): (Vec<_>, Vec<_>) = (0..len).map(|n| (n, n)).unzip();
            let key = |number| scrambled(number) % 11;
            try_sort(&mut ours, &mut |a, b| Ok(key(a).cmp(&key(b)))).unwrap();
            expected.sort_by_key(|&number| key(number));
            assert_eq!(ours, expected);
        }
    }

    #[test]
    fn a_list_keeps_its_order_as_members_come_and_go() {
        let (mut list, mut expected) = (SortedList::default(), std::collections::BTreeMap::new());
        for member in 0..9000 {
            let key = scrambled(member);
            match list.search(|other| Ok(key.cmp(&scrambled(other)))).unwrap() {
                Search::Found(found) => assert_eq!(expected[&key], found),
                Search::Absent(gap) => {
                    list.insert(gap, member);
                    assert_eq!(expected.insert(key, member), None);
                }
            }
            if member % 3000 == 2000 {
                expected.extract_if(500..2500, |_, _| true).for_each(|(_, old)| list.remove(old));
            }
        }
        assert!(expected.values().is_sorted_by(|&&a, &&b| list.compare(a, b).is_lt()));
    }
}
