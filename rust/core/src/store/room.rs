//! Growing a slab when memory may be short.

use slab::Slab;

use crate::Result;

/// Makes room for one more entry, or fails.
#[inline]
pub fn make_slab_room<T>(slab: &mut Slab<T>) -> Result<()> {
    if slab.len() < slab.capacity() { Ok(()) } else { double(slab) }
}

/// A slab can only grow or abort, so this first tries for a buffer of its new size.
#[cold]
fn double<T>(slab: &mut Slab<T>) -> Result<()> {
    let (more, mut trial) = (slab.len().max(4), Vec::<(usize, T)>::new());
    trial.try_reserve_exact(slab.len() + more)?;
    drop(std::hint::black_box(trial));
    slab.reserve_exact(more);
    Ok(())
}
