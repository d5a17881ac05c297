//! Lets an embedder do long tensor work while the arena is not borrowed.
//!
//! A walk that meets such work queues it, assumes an answer and goes on. Its result is then thrown
//! away, the queue is run, and the walk is repeated with the real answers at hand.

use std::sync::Arc;

use hashbrown::HashMap;

use super::Tensor;
use super::blocks::{GoOn, in_parallel, is_worth_threads, to_the_end};
use super::content::{BLOCK_BYTES, FirstDifference};
use crate::Arena;

/// How many bytes one attempt may read itself, which takes tens of microseconds.
const INLINE_BYTES: usize = 1 << 20;

enum Job {
    Hash(Arc<Tensor>),
    Digest(Arc<Tensor>),
    Compare([Arc<Tensor>; 2]),
}

impl Job {
    /// Leaves the result in its tensor, where a second call finds it.
    fn digest(&self, go_on: GoOn<'_>) -> Option<()> {
        match self {
            Self::Hash(tensor) => tensor.content_hash(go_on).map(drop),
            Self::Digest(tensor) => tensor.content_digest(go_on).map(drop),
            Self::Compare(_) => Some(()),
        }
    }
}

/// Tensor work that an attempt left undone, and the answers found so far. See [`Arena::attempt`].
#[derive(Default)]
pub struct TensorWork {
    /// `None` if nothing is ever queued.
    budget: Option<usize>,
    queue: Vec<Job>,
    /// Keeps the addresses in `compared` in use.
    done: Vec<Job>,
    compared: HashMap<[usize; 2], FirstDifference>,
}

impl Arena {
    /// Asks a question without reading more than a little tensor content.
    ///
    /// If the work is then [pending](TensorWork::is_pending), the answer means nothing: call
    /// [`TensorWork::run`], which needs no arena, and attempt the same question again.
    #[inline]
    pub fn attempt<T>(&mut self, work: &mut TensorWork, ask: impl FnOnce(&mut Self) -> T) -> T {
        // Nearly every question has no work before or after, and then nothing need move.
        if !work.done.is_empty() {
            self.work = std::mem::take(work);
        }
        self.work.budget = Some(INLINE_BYTES);
        let answer = ask(self);
        self.work.budget = None;
        if self.work.is_pending() || !self.work.done.is_empty() {
            *work = std::mem::take(&mut self.work);
        }
        answer
    }
}

fn addresses(pair: [&Arc<Tensor>; 2]) -> [usize; 2] {
    pair.map(|tensor| Arc::as_ptr(tensor).addr())
}

impl TensorWork {
    /// Whether there is work to run.
    #[inline]
    pub fn is_pending(&self) -> bool {
        !self.queue.is_empty()
    }

    /// Does the pending work.
    pub fn run(&mut self) {
        self.run_while(&mut || true);
    }

    /// Does the pending work, unless it is given up. Then it stays pending.
    ///
    /// Neither way of running drops a tensor, so an embedder need not hold its locks for them.
    pub fn run_while(&mut self, go_on: GoOn<'_>) {
        // A tensor that is too small for several threads gets one, beside others like it.
        let small = self.queue.iter().filter_map(|job| match job {
            Job::Hash(tensor) | Job::Digest(tensor) => {
                (!is_worth_threads(tensor.block_count())).then_some((job, tensor.cost()))
            }
            Job::Compare(_) => None,
        });
        let blocks = small.clone().map(|(_, cost)| cost).sum::<usize>() / BLOCK_BYTES;
        let digest = |(job, _): (&Job, _), _: &mut _| job.digest(&mut || true).is_some();
        if in_parallel(small, blocks, go_on, digest).is_none() {
            return;
        }
        let mut has_differed = false;
        let outcome = self.queue.iter().try_for_each(|job| match job {
            Job::Hash(_) | Job::Digest(_) => job.digest(go_on),
            // A walk stops at the first difference, so it is unlikely to need the rest.
            Job::Compare(_) if has_differed => Some(()),
            Job::Compare([a, b]) => {
                let known = self.compared.get(&addresses([a, b])).copied();
                let difference = known.or_else(|| a.first_difference(b, go_on))?;
                self.compared.insert(addresses([a, b]), difference);
                has_differed = difference.is_some();
                Some(())
            }
        });
        if outcome.is_some() {
            self.done.append(&mut self.queue);
        }
    }

    pub(crate) fn queued(&self) -> usize {
        self.queue.len()
    }

    pub(crate) fn unqueue_after(&mut self, queued: usize) {
        self.queue.truncate(queued);
    }

    /// Whether to read a tensor now. If not, queues the job.
    fn affords(&mut self, tensor: &Tensor, job: impl FnOnce() -> Job) -> bool {
        match &mut self.budget {
            Some(budget) if tensor.cost() > *budget => {
                self.queue.push(job());
                return false;
            }
            Some(budget) => *budget -= tensor.cost(),
            None => {}
        }
        true
    }

    pub(crate) fn hash(&mut self, tensor: &Arc<Tensor>) -> u64 {
        let is_ready = tensor.has_hash() || self.affords(tensor, || Job::Hash(tensor.clone()));
        if is_ready { to_the_end(|go_on| tensor.content_hash(go_on)) } else { 0 }
    }

    pub(crate) fn digest(&mut self, tensor: &Arc<Tensor>) -> [u8; 32] {
        let is_ready = tensor.has_digest() || self.affords(tensor, || Job::Digest(tensor.clone()));
        if is_ready { to_the_end(|go_on| tensor.content_digest(go_on)) } else { [0; 32] }
    }

    /// The order at the first differing element, and its index.
    pub(crate) fn compare(&mut self, a: &Arc<Tensor>, b: &Arc<Tensor>) -> FirstDifference {
        if let (Some(a), Some(b)) = (a.only_element(), b.only_element()) {
            return (a != b).then(|| (a.cmp(b), 0));
        }
        if let Some(&known) = self.compared.get(&addresses([a, b])) {
            return known;
        }
        let is_ready = self.affords(a, || Job::Compare([a.clone(), b.clone()]));
        if is_ready { to_the_end(|go_on| a.first_difference(b, go_on)) } else { None }
    }
}
