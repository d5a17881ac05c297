//! Importing a graph of numbered objects: sharing, cycles, failures, and the memory of each.

use proptest::prelude::*;
use structhash::{
    Arena, Error, Field, Identity, Importer, Kind, Opened, Options, Peeked, Result, Schema,
    SchemaId, Source, Term,
};

use crate::common::{MAPPED, assert_empty, new_arena, seeded};
use Object::*;

#[derive(Clone, Debug)]
enum Object {
    Int(i64),
    Text(&'static str),
    Tuple(Vec<usize>),
    Dict(Vec<usize>),
    /// Its type.
    Var(usize),
    /// An ignored note, and its type.
    NotedVar(usize, usize),
    Lambda(usize, usize),
    Alias(usize),
    /// Fails after it has pushed a child.
    Unreadable,
}

struct Graph {
    arena: Arena,
    objects: Vec<Object>,
    var: SchemaId,
    lambda: SchemaId,
    opened: usize,
    /// Whether to read every object but a variable afresh each time it is met.
    unfolds: bool,
}

const UNREADABLE: Error = Error::Limit("unreadable");

impl Source for Graph {
    type Item = usize;
    type Plan = ();
    type Error = Error;

    fn with_arena<T>(&mut self, use_arena: impl FnOnce(&mut Arena) -> T) -> T {
        use_arena(&mut self.arena)
    }

    fn peek(&mut self, &at: &usize) -> Result<Peeked<()>> {
        Ok(match self.objects[at] {
            Int(value) => Peeked::Built(self.arena.int(value)?),
            Var(_) | NotedVar(..) => Peeked::Object(Some(at), ()),
            _ => Peeked::Object((!self.unfolds).then_some(at), ()),
        })
    }

    fn is_light(&self, (): &()) -> bool {
        true
    }

    fn open(&mut self, &at: &usize, (): (), children: &mut Vec<usize>) -> Result<Opened> {
        self.opened += 1;
        let node = |schema| Ok(Opened::Node(schema, Identity::External(at as u64)));
        let (parts, opened) = match self.objects[at].clone() {
            Int(_) => unreachable!("built when it is peeked at"),
            Text(text) => (vec![], self.arena.str(text).map(Opened::Built)),
            Tuple(items) => (items, node(SchemaId::TUPLE)),
            Dict(items) => (items, node(SchemaId::DICT)),
            Var(ty) => (vec![ty], node(self.var)),
            NotedVar(note, ty) => (vec![note, ty], node(self.var)),
            Lambda(params, body) => (vec![params, body], node(self.lambda)),
            Alias(target) => (vec![target], Ok(Opened::Child)),
            Unreadable => (vec![at], Err(UNREADABLE)),
        };
        children.extend(parts);
        opened
    }
}

impl Graph {
    fn new(objects: impl Into<Vec<Object>>) -> Self {
        Self::in_arena(Arena::new(), objects)
    }

    fn in_arena(mut arena: Arena, objects: impl Into<Vec<Object>>) -> Self {
        let var = Schema::record("Var", [Field::new("note").ignored(), Field::new("type")]);
        let lambda = [Field::new("params").binds(["params", "body"]), Field::new("body")];
        let var = arena.define(var.kind(Kind::Var)).unwrap();
        let lambda = arena.define(Schema::record("Lambda", lambda)).unwrap();
        Self { arena, objects: objects.into(), var, lambda, opened: 0, unfolds: false }
    }

    fn import(&mut self, root: usize) -> std::result::Result<Term, (Error, String)> {
        let mut importer = Importer::default();
        let result = importer.import(self, root);
        importer.clear(self);
        result.map_err(|failure| (failure.error, failure.path.to_string()))
    }

    #[track_caller]
    fn finish(mut self, terms: impl IntoIterator<Item = Term>) {
        terms.into_iter().for_each(|term| self.arena.release(term));
        self.arena.collect_cycles();
        assert_empty(&self.arena);
    }
}

#[test]
fn a_shared_object_is_opened_once_at_any_depth() {
    let levels = (0..200_000).map(|below| Tuple(vec![below, below]));
    let mut graph = Graph::new([Text("leaf")].into_iter().chain(levels).collect::<Vec<_>>());
    let term = graph.import(200_000).unwrap();
    assert_eq!((graph.opened, graph.arena.usage().cells), (200_001, 200_001));
    graph.finish([term]);
}

#[test]
fn a_failure_says_where_and_frees_what_was_built() {
    let not_variables = Error::NotVariables {
        schema: "Lambda".into(),
        field: "params".into(),
        found: "str".into(),
    };
    let cases = [
        (vec![Tuple(vec![1, 0]), Text("a")], Error::Cycle, "[1]"),
        (vec![Alias(0)], Error::Cycle, ""),
        (vec![Var(1), Tuple(vec![1])], Error::Cycle, ".type[0]"),
        (vec![Dict(vec![1, 2]), Text("k"), Alias(3), Unreadable], UNREADABLE, "[\"k\"]"),
        (vec![Dict(vec![1, 1, 2, 1]), Text("k"), Unreadable], UNREADABLE, ".keys()[1]"),
        (vec![Var(1), Unreadable], UNREADABLE, ".type"),
        (vec![NotedVar(1, 1), Unreadable], UNREADABLE, ".note"),
        (vec![Var(1), Tuple(vec![0, 2]), Unreadable], UNREADABLE, ".type[1]"),
        (vec![Tuple(vec![2, 1]), Lambda(2, 2), Text("a")], not_variables, "[1]"),
    ];
    for (objects, error, path) in cases {
        let mut graph = Graph::new(objects.clone());
        assert_eq!(graph.import(0).unwrap_err(), (error, path.into()), "{objects:?}");
        graph.finish([]);
    }
}

#[test]
fn a_failed_import_leaves_no_half_built_variable_behind() {
    let mut graph = Graph::new([Var(1), Tuple(vec![2, 3]), Tuple(vec![0]), Unreadable]);
    let mut importer = Importer::default();
    for root in [0, 2] {
        assert_eq!(importer.import(&mut graph, root).unwrap_err().error, UNREADABLE);
    }
    importer.clear(&mut graph);
    graph.finish([]);
}

#[test]
fn a_type_may_lead_back_to_its_variable() {
    let recursive = |at: usize, tag| {
        [Lambda(at + 1, at + 1), Var(at + 2), Tuple(vec![at + 1, at + 3]), Int(tag)]
    };
    let mut graph = Graph::new([recursive(0, 7), recursive(4, 7), recursive(8, 8)].concat());
    let [a, b, c] = [0, 4, 8].map(|root| graph.import(root).unwrap());
    let arena = &mut graph.arena;
    arena.collect_cycles();
    assert_eq!(arena.equal(&a, &b, Options::EXACT), Ok(true));
    assert_eq!(arena.fingerprint(&a, false).unwrap(), arena.fingerprint(&b, false).unwrap());
    let mismatch = arena.first_mismatch(&a, &c, Options::EXACT).unwrap().unwrap();
    assert_eq!(mismatch.path.to_string(), ".params.type[1]");
    mismatch.release(arena);
    graph.finish([a, b, c]);
}

#[test]
fn a_shared_cell_inside_a_cycle_is_read_for_each_way_in() {
    // Two variables have types that bind one of them again, with or without sharing a cell.
    let mut graph = Graph::new([]);
    let mut terms = Vec::new();
    for (inner, unfolds) in [([1, 1], false), ([1, 1], true), ([2, 2], false), ([1, 2], false)] {
        let second_type = if inner[0] == inner[1] { 3 } else { 4 };
        let binders = inner.map(|variable| Lambda(variable, 7));
        let objects = [Lambda(5, 7), Var(3), Var(second_type)].into_iter().chain(binders);
        graph.objects = objects.chain([Tuple(vec![1, 2]), Int(0), Int(0)]).collect();
        graph.unfolds = unfolds;
        terms.push(graph.import(0).unwrap());
    }
    let arena = &mut graph.arena;
    for (other, is_equal) in terms[1..].iter().zip([true, false, false]) {
        assert_eq!(arena.equal(&terms[0], other, MAPPED), Ok(is_equal));
        assert_eq!(arena.fingerprint(&terms[0], true) == arena.fingerprint(other, true), is_equal);
    }
    graph.finish(terms);
}

#[test]
fn what_is_equal_inside_a_cycle_may_differ_outside_it() {
    // `x` has the type `(w, lambda x: 0)`, and that lambda comes again under `w` or under `v`.
    let [zero, w, v, x, inner] = [0, 1, 2, 3, 5];
    let mut objects = vec![Int(0), Var(zero), Var(zero), Var(4), Tuple(vec![w, inner])];
    objects.extend([Lambda(x, zero), Lambda(x, zero), Lambda(w, 6)]);
    objects.extend([Lambda(w, inner), Lambda(v, inner), Tuple(vec![7, 8]), Tuple(vec![7, 9])]);
    let mut graph = Graph::new(objects);
    let [a, b] = [10, 11].map(|root| graph.import(root).unwrap());
    assert_eq!(graph.arena.equal(&a, &b, MAPPED), Ok(false));
    graph.finish([a, b]);
}

#[test]
fn a_cycle_through_an_ignored_field_is_never_misread_or_kept() {
    let mut graph = Graph::new([NotedVar(0, 1), Int(0), NotedVar(2, 3), Var(1)]);
    assert_eq!(graph.import(0).unwrap_err().0, Error::Cycle);
    let open_typed = graph.import(2).unwrap();
    graph.finish([open_typed]);
}

#[test]
fn repeated_imports_of_a_cycle_collect_themselves() {
    let mut graph = Graph::new([Var(1), Tuple(vec![0])]);
    for _ in 0..1000 {
        let term = graph.import(0).unwrap();
        graph.arena.release(term);
        assert!(graph.arena.usage().cells <= 10);
    }
}

#[test]
fn only_a_reference_arena_builds_all_that_it_hashes_or_compares() {
    for is_reference in [false, true] {
        let objects = [Tuple(vec![2]), Tuple(vec![3]), Int(0), Int(1)];
        let mut graph = Graph::in_arena(new_arena(is_reference), objects);
        let mut importer = Importer::default();
        let hash = importer.hash_unbuilt(&mut graph, 0, Options::EXACT).unwrap();
        let terms = importer.import_in_step(&mut graph, [0, 1]).unwrap();
        assert_eq!((hash.is_none(), terms.is_some()), (is_reference, is_reference));
        importer.clear(&mut graph);
        graph.finish(terms.into_iter().flatten());
    }
}

const OBJECTS: usize = 7;

fn objects() -> impl Strategy<Value = Vec<Object>> {
    let at = || 0..OBJECTS;
    let object = prop_oneof![
        2 => (0..2i64).prop_map(Int),
        6 => at().prop_map(Var),
        3 => prop::collection::vec(at(), 0..3).prop_map(Tuple),
        3 => (at(), at()).prop_map(|(params, body)| Lambda(params, body)),
        1 => (at(), at()).prop_map(|(key, value)| Dict(vec![key, value])),
        1 => at().prop_map(Alias),
    ];
    prop::collection::vec(object, OBJECTS)
}

proptest! {
    #![proptest_config(seeded(3000))]

    /// Where an importer enters a cycle, and what it shares, decide its cells but no answer.
    #[test]
    fn cyclic_graphs_mean_the_same_from_every_entry(objects in objects(), is_reference: bool) {
        let mut graph = Graph::in_arena(new_arena(is_reference), objects);
        let mut importer = Importer::default();
        let mut terms = Vec::new();
        for root in 0..OBJECTS {
            let (alone, after_others) = (graph.import(root), importer.import(&mut graph, root));
            prop_assert_eq!(alone.is_ok(), after_others.is_ok());
            if let (Ok(alone), Ok(after_others)) = (alone, after_others) {
                graph.unfolds = true;
                terms.extend([alone, after_others, graph.import(root).unwrap()]);
                graph.unfolds = false;
            }
        }
        importer.clear(&mut graph);
        let arena = &mut graph.arena;
        arena.collect_cycles();
        for (i, a) in terms.iter().enumerate() {
            for (j, b) in terms.iter().enumerate() {
                let is_equal = arena.equal(a, b, MAPPED)?;
                prop_assert!(is_equal || i / 3 != j / 3);
                prop_assert_eq!(arena.compare(a, b, MAPPED)?, arena.compare(b, a, MAPPED)?.reverse());
                prop_assert_eq!(arena.hash(a, MAPPED)? == arena.hash(b, MAPPED)?, is_equal);
                prop_assert_eq!(arena.fingerprint(a, true)? == arena.fingerprint(b, true)?, is_equal);
            }
        }
        graph.finish(terms);
    }
}
