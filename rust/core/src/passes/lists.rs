//! Many short lists of indices in one allocation: a graph's edges, or a plan's groups.

/// Lists of indices, numbered from 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lists {
    items: Vec<u32>,
    ends: Vec<usize>,
}

impl Lists {
    /// Puts each item in the list that it is paired with, keeping their order.
    pub(super) fn from_pairs(
        count: usize,
        pairs: impl Iterator<Item = (u32, u32)> + Clone,
    ) -> Self {
        let mut ends = vec![0; count];
        pairs.clone().for_each(|(list, _)| ends[list as usize] += 1);
        let total = ends.iter_mut().fold(0, |start, end| start + std::mem::replace(end, start));
        let mut items = vec![0; total];
        for (list, item) in pairs {
            items[ends[list as usize]] = item;
            ends[list as usize] += 1;
        }
        Self { items, ends }
    }

    /// Adds an item to the list that [`Lists::end_list`] will end.
    #[inline]
    pub fn push(&mut self, item: u32) {
        self.items.push(item);
    }

    /// Makes a list of the items pushed since the last one ended.
    #[inline]
    pub fn end_list(&mut self) {
        self.ends.push(self.items.len());
    }

    /// The number of lists.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there are no lists.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The lists, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u32]> + Clone {
        (0..self.len() as u32).map(|list| &self[list])
    }

    /// The same graph with its edges reversed.
    pub(super) fn reversed(&self) -> Self {
        let edges = self.iter().zip(0..);
        let edges = edges.flat_map(|(list, from)| list.iter().map(move |&to| (to, from)));
        Self::from_pairs(self.len(), edges)
    }
}

impl std::ops::Index<u32> for Lists {
    type Output = [u32];

    #[inline]
    fn index(&self, list: u32) -> &[u32] {
        let start = list.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
        &self.items[start..self.ends[list as usize]]
    }
}

impl<L: IntoIterator<Item = u32>> FromIterator<L> for Lists {
    fn from_iter<I: IntoIterator<Item = L>>(lists: I) -> Self {
        let mut all = Self::default();
        for list in lists {
            all.items.extend(list);
            all.end_list();
        }
        all
    }
}
