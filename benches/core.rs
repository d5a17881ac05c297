//! The core alone, with no Python. Run with `cargo bench -p structhash`.

use std::sync::Arc;
use std::time::Duration;

use criterion::{BatchSize, BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use structhash::{
    Arena, Bytes, Commutes, DedupTable, ElementType, Field, FieldFilter, Identity, Kind, Options,
    Role, Schema, SchemaId, Tensor, Term,
};

const PARAMS: usize = 8;

struct Ir {
    arena: Arena,
    var: SchemaId,
    add: SchemaId,
    define: SchemaId,
    function: SchemaId,
    binding: SchemaId,
    call: SchemaId,
}

impl Ir {
    fn new() -> Self {
        let mut arena = Arena::new();
        let defines = |name| Field::new(name).role(Role::Defines);
        let commuting = Field::new("args").commutes(Commutes::Always);
        let [var, add, define, function, binding, call] = [
            Schema::record("Var", []).kind(Kind::Var),
            Schema::record("Add", ["left", "right"].map(Field::new)),
            Schema::record("Define", [defines("result"), Field::new("value")]),
            Schema::record("Function", [defines("params"), Field::new("body")]).scope(),
            Schema::record(
                "Let",
                [Field::new("var").binds(["body"]), Field::new("value"), Field::new("body")],
            ),
            Schema::record("Call", [Field::new("attrs"), commuting]),
        ]
        .map(|schema| arena.define(schema).unwrap());
        Self { arena, var, add, define, function, binding, call }
    }

    fn build(&mut self, schema: SchemaId, children: impl IntoIterator<Item = Term>) -> Term {
        self.arena.build(schema, Identity::Fresh, children).unwrap()
    }

    fn function(&mut self, body: impl FnOnce(&mut Self, &[Term]) -> Term) -> Term {
        let params = [(); PARAMS].map(|()| self.build(self.var, []));
        let body = body(self, &params);
        let params = self.build(SchemaId::TUPLE, params);
        self.build(self.function, [params, body])
    }

    /// A balanced sum of about this many nodes, counting each use of a parameter.
    fn tree(&mut self, nodes: usize) -> Term {
        fn sum(ir: &mut Ir, params: &[Term], first: usize, leaves: usize) -> Term {
            if leaves == 1 {
                return ir.arena.retain(&params[first % PARAMS]);
            }
            let half = leaves / 2;
            let parts =
                [sum(ir, params, first, half), sum(ir, params, first + half, leaves - half)];
            ir.build(ir.add, parts)
        }
        self.function(|ir, params| sum(ir, params, 0, nodes / 2))
    }

    /// Statements of three nodes each, which add a parameter to the result before.
    fn ssa(&mut self, nodes: usize) -> Term {
        self.function(|ir, params| {
            let (mut last, mut statements) = (ir.arena.retain(&params[0]), Vec::new());
            for param in params.iter().cycle().take(nodes / 3) {
                let operands = [last, ir.arena.retain(param)];
                let (value, result) = (ir.build(ir.add, operands), ir.build(ir.var, []));
                last = ir.arena.retain(&result);
                statements.push(ir.build(ir.define, [result, value]));
            }
            ir.build(SchemaId::TUPLE, statements.into_iter().chain([last]))
        })
    }

    fn tuple<'a>(&mut self, items: impl IntoIterator<Item = &'a Term>) -> Term {
        self.arena.node(SchemaId::TUPLE, &Vec::from_iter(items)).unwrap()
    }

    fn wide(&mut self, nodes: usize) -> Term {
        self.function(|ir, params| ir.tuple(params.iter().cycle().take(nodes)))
    }

    fn chain(&mut self, nodes: usize) -> Term {
        self.function(|ir, params| {
            params.iter().cycle().take(nodes / 2).fold(ir.arena.none(), |total, param| {
                let operands = [total, ir.arena.retain(param)];
                ir.build(ir.add, operands)
            })
        })
    }

    /// Nested lets, whose innermost body uses every variable.
    fn lets(&mut self, nodes: usize) -> Term {
        self.function(|ir, params| {
            let variables: Vec<Term> = (0..nodes / 4).map(|_| ir.build(ir.var, [])).collect();
            let body = ir.tuple(&variables);
            variables.into_iter().fold(body, |body, variable| {
                let fields = [variable, ir.arena.retain(&params[0]), body];
                ir.build(ir.binding, fields)
            })
        })
    }

    /// Calls of two parameters, counted as four nodes besides their attributes.
    fn calls(&mut self, count: usize, attrs: fn(&mut Self, usize) -> Term) -> Term {
        self.function(|ir, params| {
            let call = |at| {
                let fields = [attrs(ir, at), ir.tuple(&params[..2])];
                ir.build(ir.call, fields)
            };
            let calls: Vec<Term> = (0..count).map(call).collect();
            ir.build(SchemaId::TUPLE, calls)
        })
    }

    fn strings(&mut self, nodes: usize) -> Term {
        self.calls(nodes / 5, |ir, at| {
            ir.arena.str(&format!("{}{at}", "model.layers.".repeat(1 + at % 22))).unwrap()
        })
    }

    fn dicts(&mut self, nodes: usize) -> Term {
        self.calls(nodes / 13, |ir, at| {
            let entry = |key| [ir.arena.str(key).unwrap(), ir.arena.int(at as i64).unwrap()];
            let entries = ["stride", "pad", "groups", "axis"].map(entry);
            ir.build(SchemaId::DICT, entries.into_iter().flatten())
        })
    }

    /// A new tensor each time, so that no digest is cached.
    fn tensor(&mut self, bytes: &Bytes) -> Term {
        let (element, len) = (ElementType::new("float32", 4), (**bytes).as_ref().len() / 4);
        let tensor = Tensor::strided(element.into(), &[len], &[4], bytes.clone(), 0);
        self.arena.tensor(tensor.unwrap()).unwrap()
    }

    /// Asks about a new root above `term`, so that no hash is cached.
    fn first_hash(&mut self, term: Term, options: Options) -> u64 {
        let root = self.build(SchemaId::TUPLE, [term]);
        let hash = self.arena.hash(&root, options).unwrap();
        self.arena.release(root);
        hash
    }
}

fn weights(len: usize, last: u32) -> Bytes {
    let mut bytes: Vec<u8> = (0..len - 4).map(|at| (at % 251) as u8).collect();
    bytes.extend(last.to_le_bytes());
    Arc::new(bytes)
}

type Shape = fn(&mut Ir, usize) -> Term;

const SHAPES: [(&str, Shape); 7] = [
    ("tree", Ir::tree),
    ("ssa", Ir::ssa),
    ("wide", Ir::wide),
    ("chain", Ir::chain),
    ("lets", Ir::lets),
    ("strings", Ir::strings),
    ("dicts", Ir::dicts),
];

fn graphs(criterion: &mut Criterion) {
    for (name, make) in SHAPES {
        let mut group = criterion.benchmark_group(name);
        for nodes in [40_000, 400_000] {
            let (mut ir, id) = (Ir::new(), |work| BenchmarkId::new(work, nodes));
            let (a, b) = (make(&mut ir, nodes), make(&mut ir, nodes));
            group.throughput(Throughput::Elements(nodes as u64));
            group.bench_function(id("first hash"), |bencher| {
                bencher.iter(|| {
                    let term = ir.arena.retain(&a);
                    ir.first_hash(term, Options::STRUCTURE)
                });
            });
            group.bench_function(id("equal"), |bencher| {
                bencher.iter(|| assert!(ir.arena.equal(&a, &b, Options::EXACT).unwrap()));
            });
            group.bench_function(id("fingerprint"), |bencher| {
                bencher.iter(|| ir.arena.fingerprint(&a, false).unwrap());
            });
            // Two roots that differ only in the last variable that they mention.
            let [x, y] = [(); 2].map(|()| ir.build(ir.var, []));
            let (early, late) = (ir.tuple([&a, &x]), ir.tuple([&b, &y]));
            group.bench_function(id("compare, unequal last"), |bencher| {
                bencher.iter(|| {
                    assert!(ir.arena.compare(&early, &late, Options::EXACT).unwrap().is_lt())
                });
            });
            group.bench_function(id("first mismatch, last"), |bencher| {
                bencher.iter(|| {
                    let found = ir.arena.first_mismatch(&early, &late, Options::EXACT).unwrap();
                    found.unwrap().release(&mut ir.arena);
                });
            });
            let filter = FieldFilter { commutative: true, ..FieldFilter::default() };
            let filter = ir.arena.define_filter(filter);
            group.bench_function(id("equal, commutative"), |bencher| {
                bencher.iter(|| {
                    assert_eq!(
                        ir.arena.equal_through(&a, &b, filter, Options::EXACT),
                        Ok(Some(true))
                    );
                });
            });
            group.bench_function(id("filtered hash"), |bencher| {
                bencher.iter(|| {
                    let copy = ir.arena.filtered(&a, filter).unwrap();
                    ir.first_hash(copy, Options::STRUCTURE)
                });
            });
            group.bench_function(id("build and release"), |bencher| {
                bencher.iter(|| {
                    let term = make(&mut ir, nodes);
                    ir.arena.release(term);
                });
            });
        }
    }
}

fn tiny_graphs(criterion: &mut Criterion) {
    let (mut group, mut ir) = (criterion.benchmark_group("tiny"), Ir::new());
    let (a, b) = (ir.tree(4), ir.tree(4));
    group.bench_function("first hash", |bencher| {
        bencher.iter(|| {
            let term = ir.arena.retain(&a);
            ir.first_hash(term, Options::STRUCTURE)
        });
    });
    group.bench_function("equal", |bencher| {
        bencher.iter(|| assert!(ir.arena.equal(&a, &b, Options::EXACT).unwrap()));
    });
    group.bench_function("fingerprint", |bencher| {
        bencher.iter(|| ir.arena.fingerprint(&a, false).unwrap());
    });
}

fn tensors(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("tensor");
    for len in [1 << 16, 1 << 26] {
        let (mut ir, id) = (Ir::new(), |work| BenchmarkId::new(work, len));
        let bytes = weights(len, 0);
        let (a, b) = (ir.tensor(&bytes), ir.tensor(&weights(len, 0)));
        group.throughput(Throughput::Bytes(len as u64));
        group.bench_function(id("first hash"), |bencher| {
            bencher.iter(|| {
                let tensor = ir.tensor(&bytes);
                ir.first_hash(tensor, Options::EXACT)
            });
        });
        group.bench_function(id("first fingerprint"), |bencher| {
            bencher.iter(|| {
                let tensor = ir.tensor(&bytes);
                let fingerprint = ir.arena.fingerprint(&tensor, false).unwrap();
                ir.arena.release(tensor);
                fingerprint
            });
        });
        group.bench_function(id("equal"), |bencher| {
            bencher.iter(|| assert!(ir.arena.equal(&a, &b, Options::EXACT).unwrap()));
        });
    }
}

fn dedup(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("dedup");
    for (count, len) in [(2000, 1 << 10), (400, 1 << 20)] {
        let weights: Vec<_> = (0..count).map(|layer| weights(len, layer)).collect();
        let build = || {
            let mut ir = Ir::new();
            let layer = |bytes| {
                ir.function(|ir, params| {
                    let operands = [ir.arena.retain(&params[0]), ir.tensor(bytes)];
                    ir.build(ir.add, operands)
                })
            };
            let layers: Vec<_> = weights.iter().map(layer).collect();
            (ir, layers)
        };
        let merge = |(ir, layers): &mut (Ir, Vec<Term>)| {
            let mut table = DedupTable::new(Options::EXACT);
            for layer in layers {
                assert!(table.find_or_insert(&mut ir.arena, layer, || ()).unwrap().1);
            }
        };
        group.throughput(Throughput::Elements(count.into()));
        group.bench_function(format!("{count} layers of {len} bytes"), |bencher| {
            bencher.iter_batched_ref(build, merge, BatchSize::PerIteration);
        });
    }
}

fn brief() -> Criterion {
    let [warm_up, measurement] = [50, 200].map(Duration::from_millis);
    Criterion::default()
        .sample_size(10)
        .nresamples(1001)
        .warm_up_time(warm_up)
        .measurement_time(measurement)
}

criterion_group!(name = benches; config = brief(); targets = graphs, tiny_graphs, tensors, dedup);
criterion_main!(benches);
