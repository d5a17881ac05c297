//! Where cells live, and how their memory comes back.
//!
//! A page holds cells of one size, so a freed cell is reused exactly. An emptied page serves any
//! size again, and beyond a few spares it returns to the allocator. Cells never move.

use super::MemoryCheck;
use crate::{Error, Result};

/// Addresses count pairs of words, which spans 8 GiB with 30 bits.
const OFFSET_BITS: u32 = 15;
const PAGE_WORDS: usize = 2 << OFFSET_BITS;
const MAX_PAGES: usize = 1 << (30 - OFFSET_BITS);
/// A larger cell gets a page of its own.
const MAX_POOLED_WORDS: usize = PAGE_WORDS / 4;
const SIZE_CLASSES: usize = 53;
/// Kept so that repeated one-off calls do not fault fresh memory in each time.
const SPARE_PAGES: usize = 64;
const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Occupancy {
    /// `NONE` for a page with one oversized cell.
    class: u32,
    live: u32,
    /// The first word that was never handed out.
    untouched: u32,
    /// The head of the free list, whose links are the first word of each free cell.
    free: u32,
    /// This page's position in its class's list of pages with room.
    listed_at: u32,
}

pub(crate) struct Pages {
    words: Vec<Box<[u32]>>,
    occupancy: Vec<Occupancy>,
    /// By size class, and then again for the cells that are kept apart.
    with_room: [Vec<u32>; 2 * SIZE_CLASSES],
    vacant: Vec<u32>,
    spare: Vec<Box<[u32]>>,
    pub memory_check: MemoryCheck,
}

/// The class and its cell size: every even size up to 32 words, then four sizes a doubling.
#[inline]
fn size_class(words: usize) -> (usize, usize) {
    if words <= 32 {
        return (words.div_ceil(2), words.next_multiple_of(2));
    }
    let shift = (words - 1).ilog2() as usize - 2;
    let quarters = ((words - 1) >> shift) + 1;
    (4 * shift + quarters, quarters << shift)
}

#[inline(always)]
fn split(address: u32) -> (usize, usize) {
    ((address >> OFFSET_BITS) as usize, (address as usize * 2) % PAGE_WORDS)
}

impl Pages {
    pub fn new() -> Self {
        Self {
            words: Vec::new(),
            occupancy: Vec::new(),
            with_room: [const { Vec::new() }; 2 * SIZE_CLASSES],
            vacant: Vec::new(),
            spare: Vec::new(),
            memory_check: || Ok(()),
        }
    }

    /// The words from `address` to the end of its page.
    #[inline(always)]
    pub fn get(&self, address: u32) -> &[u32] {
        let (page, offset) = split(address);
        &self.words[page][offset..]
    }

    #[inline(always)]
    pub fn get_mut(&mut self, address: u32) -> &mut [u32] {
        let (page, offset) = split(address);
        &mut self.words[page][offset..]
    }

    /// The first words at `address`, with one bounds check less than slicing twice.
    #[inline(always)]
    pub fn first_mut<const WORDS: usize>(&mut self, address: u32) -> &mut [u32; WORDS] {
        let (page, offset) = split(address);
        (&mut self.words[page][offset..offset + WORDS]).try_into().expect("that many words")
    }

    /// Reserves at least `words` words, of unspecified content. Cells that are kept apart share
    /// pages only with each other.
    #[inline(always)]
    pub fn allocate(&mut self, words: usize, is_kept_apart: bool) -> Result<u32> {
        if words > MAX_POOLED_WORDS {
            return Ok(self.add_page(NONE, words)? << OFFSET_BITS);
        }
        let (class, size) = size_class(words);
        let class = class + usize::from(is_kept_apart) * SIZE_CLASSES;
        let page = match self.with_room[class].last() {
            Some(&page) => page,
            None => self.add_page(class as u32, PAGE_WORDS)?,
        };
        let occupancy = &mut self.occupancy[page as usize];
        let mut offset = occupancy.free;
        if offset == NONE {
            offset = occupancy.untouched;
            occupancy.untouched += size as u32;
        } else {
            occupancy.free = self.words[page as usize][offset as usize];
        }
        occupancy.live += 1;
        if occupancy.free == NONE && occupancy.untouched as usize + size > PAGE_WORDS {
            self.unlist(page);
        }
        Ok((page << OFFSET_BITS) | (offset / 2))
    }

    #[inline(always)]
    pub fn free(&mut self, address: u32) {
        let (page, offset) = split(address);
        let occupancy = &mut self.occupancy[page];
        if occupancy.class == NONE {
            return self.remove_page(page as u32);
        }
        self.words[page][offset] = occupancy.free;
        occupancy.free = offset as u32;
        occupancy.live -= 1;
        if occupancy.live == 0 {
            // Starting over keeps the next cells in the order in which they are built.
            (occupancy.free, occupancy.untouched) = (NONE, 0);
            if self.with_room[occupancy.class as usize].len() > 1 {
                self.unlist(page as u32);
                self.remove_page(page as u32);
            }
        } else if occupancy.listed_at == NONE {
            self.list(page as u32);
        }
    }

    pub fn cells(&self) -> usize {
        let live = |page: &Occupancy| if page.class == NONE { 1 } else { page.live as usize };
        let in_use = self.occupancy.iter().zip(&self.words).filter(|(_, words)| !words.is_empty());
        in_use.map(|(page, _)| live(page)).sum()
    }

    /// Where each cell starts, the freed ones among them too.
    pub fn addresses(&self) -> impl Iterator<Item = u32> {
        let mut sizes = [0; SIZE_CLASSES];
        (1..=MAX_POOLED_WORDS).map(size_class).for_each(|(class, size)| sizes[class] = size);
        let in_use = (0..self.words.len()).filter(|&page| !self.words[page].is_empty());
        in_use.flat_map(move |page| {
            let (end, size) = match self.occupancy[page] {
                Occupancy { class: NONE, .. } => (1, 1),
                Occupancy { class, untouched, .. } => {
                    (untouched, sizes[class as usize % SIZE_CLASSES])
                }
            };
            (0..end).step_by(size).map(move |offset| (page as u32) << OFFSET_BITS | (offset / 2))
        })
    }

    pub fn bytes(&self) -> usize {
        self.words.iter().chain(&self.spare).map(|page| size_of_val(&**page)).sum()
    }

    #[cold]
    fn add_page(&mut self, class: u32, size: usize) -> Result<u32> {
        if self.vacant.is_empty() && self.words.len() == MAX_PAGES {
            return Err(Error::Limit("an arena holds at most 8 GiB of nodes"));
        }
        (self.memory_check)()?;
        let words = match (class != NONE).then(|| self.spare.pop()).flatten() {
            Some(words) => words,
            None => bytemuck::try_zeroed_slice_box(size).map_err(|()| Error::OutOfMemory)?,
        };
        let occupancy = Occupancy { class, live: 0, untouched: 0, free: NONE, listed_at: NONE };
        let page = self.vacant.pop().unwrap_or_else(|| {
            self.words.push(Box::default());
            self.occupancy.push(occupancy);
            self.words.len() as u32 - 1
        });
        (self.words[page as usize], self.occupancy[page as usize]) = (words, occupancy);
        if class != NONE {
            self.list(page);
        }
        Ok(page)
    }

    #[cold]
    fn remove_page(&mut self, page: u32) {
        let words = std::mem::take(&mut self.words[page as usize]);
        if words.len() == PAGE_WORDS && self.spare.len() < SPARE_PAGES {
            self.spare.push(words);
        }
        self.vacant.push(page);
    }

    #[cold]
    fn list(&mut self, page: u32) {
        let occupancy = &mut self.occupancy[page as usize];
        let list = &mut self.with_room[occupancy.class as usize];
        occupancy.listed_at = list.len() as u32;
        list.push(page);
    }

    #[cold]
    fn unlist(&mut self, page: u32) {
        let Occupancy { class, listed_at, .. } = self.occupancy[page as usize];
        let list = &mut self.with_room[class as usize];
        list.swap_remove(listed_at as usize);
        if let Some(&moved) = list.get(listed_at as usize) {
            self.occupancy[moved as usize].listed_at = listed_at;
        }
        self.occupancy[page as usize].listed_at = NONE;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_class_has_one_size_that_fits_its_requests() {
        let mut sizes = [None; SIZE_CLASSES];
        for words in 1..=MAX_POOLED_WORDS {
            let (class, size) = size_class(words);
            assert!(size >= words && size % 2 == 0 && size <= words + words / 4 + 1);
            assert_eq!(*sizes[class].get_or_insert(size), size);
        }
    }
}
