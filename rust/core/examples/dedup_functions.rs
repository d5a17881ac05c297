//! Finds the duplicate functions in a small compiler's own IR.
//!
//! The IR keeps its Rust types. A [`Source`] says what each of its objects is, and a
//! [`DedupTable`] merges the functions that are the same program.

use std::error::Error;

use structhash::{
    Arena, DedupTable, ElementType, Field, Identity, Importer, Kind, Opened, Options, Peeked,
    Schema, SchemaId, Source, Tensor,
};

/// A variable is the object itself, which its uses borrow.
enum Expr<'a> {
    Var,
    Weights(Vec<f32>),
    Call(&'static str, Vec<&'a Expr<'a>>),
    Function(Vec<&'a Expr<'a>>, &'a Expr<'a>),
}

/// Anything in the IR that becomes a term.
#[derive(Clone, Copy)]
enum Item<'a> {
    Expr(&'a Expr<'a>),
    List(&'a [&'a Expr<'a>]),
    Name(&'a str),
}

struct Reader<'a> {
    arena: &'a mut Arena,
    var: SchemaId,
    call: SchemaId,
    function: SchemaId,
}

impl<'a> Reader<'a> {
    fn new(arena: &'a mut Arena) -> structhash::Result<Self> {
        let var = arena.define(Schema::record("Var", []).kind(Kind::Var))?;
        let call = arena.define(Schema::record("Call", ["op", "args"].map(Field::new)))?;
        let fields = [Field::new("params").binds(["body"]), Field::new("body")];
        let function = arena.define(Schema::record("Function", fields))?;
        Ok(Self { arena, var, call, function })
    }
}

impl<'a> Source for Reader<'a> {
    type Item = Item<'a>;
    type Plan = ();
    type Error = structhash::Error;

    fn with_arena<T>(&mut self, use_arena: impl FnOnce(&mut Arena) -> T) -> T {
        use_arena(self.arena)
    }

    fn peek(&mut self, item: &Item<'a>) -> structhash::Result<Peeked<()>> {
        // Only an expression can be met twice, so only it needs an address.
        Ok(match *item {
            Item::Expr(expr) => Peeked::Object(Some(std::ptr::from_ref(expr).addr()), ()),
            Item::List(_) | Item::Name(_) => Peeked::Object(None, ()),
        })
    }

    fn open(
        &mut self,
        item: &Item<'a>,
        (): (),
        children: &mut Vec<Item<'a>>,
    ) -> structhash::Result<Opened> {
        let schema = match *item {
            Item::Name(name) => return self.arena.str(name).map(Opened::Built),
            Item::List(exprs) => {
                children.extend(exprs.iter().copied().map(Item::Expr));
                SchemaId::TUPLE
            }
            Item::Expr(Expr::Var) => self.var,
            Item::Expr(Expr::Weights(values)) => {
                let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
                let tensor = Tensor::new(ElementType::new("float32", 4), &[values.len()], bytes)?;
                return self.arena.tensor(tensor).map(Opened::Built);
            }
            Item::Expr(Expr::Call(op, args)) => {
                children.extend([Item::Name(op), Item::List(args)]);
                self.call
            }
            Item::Expr(Expr::Function(params, body)) => {
                children.extend([Item::List(params), Item::Expr(body)]);
                self.function
            }
        };
        Ok(Opened::Node(schema, Identity::Fresh))
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let (x, y) = (Expr::Var, Expr::Var);
    let [weights, copy, retrained] =
        [3.0, 3.0, 3.5].map(|last| Expr::Weights(vec![1.0, 2.0, last]));
    let layers = [
        ("encode", &x, Expr::Call("dot", vec![&x, &weights])),
        ("decode", &y, Expr::Call("dot", vec![&y, &copy])),
        ("tuned", &x, Expr::Call("dot", vec![&x, &retrained])),
    ];
    let functions =
        layers.each_ref().map(|(name, param, body)| (*name, Expr::Function(vec![param], body)));

    let mut arena = Arena::new();
    let mut reader = Reader::new(&mut arena)?;
    let mut importer = Importer::default();
    let mut table = DedupTable::new(Options::EXACT);
    let mut report = Vec::new();
    for (name, function) in &functions {
        let term = importer
            .import(&mut reader, Item::Expr(function))
            .map_err(|failure| format!("cannot read {name}{}: {}", failure.path, failure.error))?;
        let arena = &mut *reader.arena;
        let (slot, is_new) = table.find_or_insert(arena, &term, || *name)?;
        let first = table.first().expect("the table has an entry");
        if !is_new {
            report.push(format!("{name} merges into {}", table[slot]));
        } else if let Some(mismatch) =
            arena.first_mismatch(table.key(first), &term, Options::EXACT)?
        {
            let (path, difference) = (&mismatch.path, mismatch.difference);
            report.push(format!("{name} differs from {} at {path}: {difference:?}", table[first]));
            mismatch.release(arena);
        }
        arena.release(term);
    }
    importer.clear(&mut reader);

    println!("{}", report.join("\n"));
    assert_eq!(
        report,
        ["decode merges into encode", "tuned differs from encode at .body.args[1]: Element(2)"]
    );
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
