//! What an importer asks of a graph.

use crate::{Arena, Error, Identity, Leaf, SchemaId, Term};

/// A graph that can be imported. No method is called while the arena is borrowed, so they may run
/// code that uses the arena too.
pub trait Source {
    /// A reference to an object. Its address must not be reused while the item lives.
    type Item: Clone;
    /// Whatever [`Source::peek`] learned that [`Source::open`] needs.
    type Plan;
    /// Why an object could not be read.
    type Error: From<Error>;

    /// Lends the arena.
    fn with_arena<T>(&mut self, use_arena: impl FnOnce(&mut Arena) -> T) -> T;

    /// Takes a first look at an object, each time it is met.
    fn peek(&mut self, item: &Self::Item) -> Result<Peeked<Self::Plan>, Self::Error>;

    /// Reads an object, pushing its children in the order that [`Arena::build`] takes them.
    fn open(
        &mut self,
        item: &Self::Item,
        plan: Self::Plan,
        children: &mut Vec<Self::Item>,
    ) -> Result<Opened, Self::Error>;

    /// Whether what is built will be asked about more than once. It then gets an index that takes
    /// a little time to build and makes each walk several times quicker.
    fn is_kept(&self) -> bool {
        false
    }

    /// The object, if it is a short scalar. Equality and hashing then build nothing for it. A source
    /// that answers promises that none of its maps has one key twice, unless that is a float.
    fn leaf<'a>(&self, _item: &'a Self::Item) -> Option<Leaf<'a>> {
        None
    }

    /// Whether two objects are equal, if both are leaves. A source may know without reading them.
    #[inline(always)]
    fn are_equal_leaves(&self, a: &Self::Item, b: &Self::Item) -> Option<bool> {
        Some(self.leaf(a)? == self.leaf(b)?)
    }

    /// Whether opening such an object only pushes its children, so that it costs little to repeat.
    fn is_light(&self, _plan: &Self::Plan) -> bool {
        false
    }

    /// Is called every few thousand objects, and may end the import, as for Ctrl-C.
    fn pause(&mut self, _next: &Self::Item) -> Result<(), Self::Error> {
        Ok(())
    }

    /// Is called before building a node that may be sorted by the content of its tensors.
    fn before_reading_tensors(&mut self) -> Result<(), Self::Error> {
        Ok(())
    }

    /// Whether an error asks to stop at once. It then gets no path.
    fn is_interruption(&self, _error: &Self::Error) -> bool {
        false
    }

    /// Whether the graph may be read again to find where an error arose.
    fn may_read_again(&self, error: &Self::Error) -> bool {
        !self.is_interruption(error)
    }

    /// What stands for an object that was opened as [`Opened::Child`], given the child's term. It
    /// takes that reference, also when it fails.
    fn stand_in(&mut self, _item: &Self::Item, child: Term) -> Result<Term, Self::Error> {
        Ok(child)
    }

    /// Is told of each node that was built for an object.
    fn built(&mut self, _item: &Self::Item, _schema: SchemaId, _node: &Term) {}
}

/// The result of [`Source::peek`].
pub enum Peeked<P> {
    /// The object is quick to build, and here it is.
    Built(Term),
    /// The object must be opened, unless it was met before. The address may be `None` for an
    /// object that cannot be met twice, other than a variable.
    Object(Option<usize>, P),
}

/// The result of [`Source::open`].
pub enum Opened {
    /// The object has no children to import.
    Built(Term),
    /// The object is a node of this schema. One that a variable's type leads back to is opened
    /// twice, so a dag node there needs an [`Identity::External`].
    Node(SchemaId, Identity),
    /// The object stands for the one child that was pushed.
    Child,
}
