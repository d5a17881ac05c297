//! However a tensor is stored, it is the elements that a naive gather finds.

use std::sync::Arc;

use proptest::prelude::*;
use structhash::{Arena, Difference, ElementType, Error, Options, SchemaId, Tensor, TensorWork};

use crate::common::{Dice, assert_empty, seeded};

fn element(size: usize) -> ElementType {
    ElementType::new("raw", size)
}

/// The offset of each element from the first, in row-major order.
fn offsets(shape: &[usize], strides: &[isize]) -> Vec<isize> {
    shape.iter().zip(strides).fold(vec![0], |outer, (&size, &stride)| {
        let row =
            |start: &isize| (0..size as isize).map(|at| start + at * stride).collect::<Vec<_>>();
        outer.iter().flat_map(row).collect()
    })
}

/// How two tensors differ. Checks that every function agrees.
#[track_caller]
fn difference(a: impl Into<Arc<Tensor>>, b: impl Into<Arc<Tensor>>) -> Option<Difference> {
    let tensors = [a.into(), b.into()];
    let difference = difference_in(Arena::new(), tensors.clone());
    assert_eq!(difference_in(Arena::reference(), tensors), difference);
    difference
}

#[track_caller]
fn difference_in(mut arena: Arena, tensors: [Arc<Tensor>; 2]) -> Option<Difference> {
    let [a, b] = tensors.map(|tensor| arena.tensor(tensor).unwrap());
    let mismatch = arena.first_mismatch(&a, &b, Options::EXACT).unwrap();
    let difference = mismatch.map(|mismatch| mismatch.difference);
    let (same, same_type) = (difference.is_none(), difference != Some(Difference::TensorType));
    assert_eq!(arena.equal(&a, &b, Options::EXACT), Ok(same));
    assert_eq!(arena.equal(&a, &b, Options::STRUCTURE), Ok(same_type));
    let order = arena.compare(&a, &b, Options::EXACT).unwrap();
    assert_eq!(arena.compare(&b, &a, Options::EXACT), Ok(order.reverse()));
    assert_eq!(arena.fingerprint(&a, false) == arena.fingerprint(&b, false), same);
    if same_type {
        assert_eq!(arena.hash(&a, Options::STRUCTURE), arena.hash(&b, Options::STRUCTURE));
        assert_eq!(arena.hash(&a, Options::EXACT) == arena.hash(&b, Options::EXACT), same);
        let mut table = structhash::DedupTable::new(Options::EXACT);
        for key in [&a, &b, &a, &b] {
            table.find_or_insert(&mut arena, key, || ()).unwrap();
        }
        assert_eq!(table.len(), 2 - usize::from(same));
    }
    difference
}

/// `encoding` is the stored byte and the mask of each canonical byte.
fn check_view(shape: &[usize], strides: &[isize], encoding: &[(usize, u8)], dice: &mut Dice) {
    let (offsets, size) = (offsets(shape, strides), encoding.len());
    let start = 3 - offsets.iter().min().unwrap_or(&0);
    let end = (start + offsets.iter().max().unwrap_or(&0)) as usize + size;
    let values = [1, 2, 256][dice.roll(3)];
    let stored: Vec<u8> = (0..end).map(|_| !dice.roll(values) as u8).collect();
    let mut gathered = Vec::new();
    for offset in &offsets {
        let element = &stored[(start + offset) as usize..];
        gathered.extend(encoding.iter().map(|&(source, mask)| element[source] & mask));
    }

    let encoded = ElementType::encoded("raw", encoding).unwrap().into();
    let view = Tensor::strided(encoded, shape, strides, Arc::new(stored), start as usize);
    let view = Arc::new(view.unwrap());
    assert!(view.to_bytes().unwrap() == gathered);
    let is_splat =
        !offsets.is_empty() && gathered.chunks(size).all(|other| *other == gathered[..size]);
    assert_eq!(view.is_splat(), is_splat);
    let dense = |bytes: &[u8]| Tensor::new(element(size), shape, bytes.to_vec()).unwrap();
    assert_eq!(difference(view.clone(), dense(&gathered)), None);
    assert_eq!(difference(view.snapshot().unwrap(), view.clone()), None);
    if is_splat {
        let splat = Tensor::splat(element(size), shape, &gathered[..size]).unwrap();
        assert_eq!(difference(splat, view.clone()), None);
    }
    if let Some(last) = offsets.len().checked_sub(1) {
        for index in [last, dice.roll(last + 1), 0] {
            let byte = &mut gathered[index * size + dice.roll(size)];
            *byte = byte.wrapping_add(1);
            assert_eq!(
                difference(view.clone(), dense(&gathered)),
                Some(Difference::Element(index))
            );
        }
    }
}

fn plain(size: usize) -> Vec<(usize, u8)> {
    (0..size).map(|byte| (byte, 0xff)).collect()
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn a_view_is_its_gathered_elements(
        axes in prop::collection::vec((0..5usize, -4..7isize), 0..4),
        size in prop::sample::select(&[1, 2, 3, 4, 8, 16usize][..]),
        (is_aligned, is_swapped, is_padded, seed) in any::<(bool, bool, bool, u64)>(),
    ) {
        let unit = if is_aligned { size as isize } else { 1 };
        let (shape, strides): (Vec<_>, Vec<_>) = axes.iter().map(|&(len, step)| (len, step * unit)).unzip();
        let mut encoding = plain(size);
        if is_swapped {
            encoding.reverse();
        }
        encoding[0].1 = if is_padded { 0x0f } else { 0xff };
        check_view(&shape, &strides, &encoding, &mut Dice(seed));
    }
}

#[test]
fn views_of_many_blocks_and_threads() {
    let dice = &mut Dice(1);
    for rows in [65, 129, 1100] {
        for strides in [[8000, 8], [8, 8 * rows as isize], [-8000, -8], [0, 8], [8, 0]] {
            check_view(&[rows, 1000], &strides, &plain(8), dice);
        }
    }
    check_view(&[300, 1000], &[3000, 3], &[(2, 0xff), (1, 0x7f), (0, 0xff)], dice);
}

#[test]
fn a_huge_splat_is_never_expanded() {
    let splat = |value| Tensor::splat(element(1), &[1 << 30, 1 << 30], &[value]).unwrap();
    assert_eq!(difference(splat(1), splat(1).snapshot().unwrap()), None);
    assert_eq!(difference(splat(1), splat(2)), Some(Difference::Element(0)));
}

#[test]
fn strings_keep_their_boundaries() {
    let strings = |shape: &[usize], stored: &[usize], texts: &[&str]| {
        let texts = texts.iter().map(|text| text.as_bytes().to_vec()).collect();
        Tensor::strings("raw", shape, stored, texts)
    };
    let row = |texts: &[&str]| strings(&[texts.len()], &[texts.len()], texts).unwrap();
    assert_eq!(difference(row(&["ab", "c"]), row(&["a", "bc"])), Some(Difference::Element(0)));
    assert_eq!(difference(row(&["a"; 9000]), strings(&[9000], &[1], &["a"]).unwrap()), None);
    let mut long = ["a"; 9000];
    long[8500] = "a\0";
    assert_eq!(difference(row(&["a"; 9000]), row(&long)), Some(Difference::Element(8500)));
    let broadcast = strings(&[2, 2], &[1, 2], &["", "b"]).unwrap();
    assert_eq!(
        difference(broadcast, strings(&[2, 2], &[2, 2], &["", "b", "", "b"]).unwrap()),
        None
    );

    let sizeless = Tensor::new(element(0), &[2], []).unwrap();
    assert_eq!(difference(row(&["", ""]), sizeless), Some(Difference::TensorType));
    for texts in [&["a"][..], &["a", "b", "c"]] {
        assert!(matches!(strings(&[2], &[2], texts), Err(Error::Tensor(_))), "{texts:?}");
    }
}

#[test]
fn type_and_shape_count_even_when_empty() {
    let empty = |name, shape: &[usize]| Tensor::new(ElementType::new(name, 4), shape, []).unwrap();
    assert_eq!(difference(empty("int32", &[0, 3]), empty("int32", &[0, 3])), None);
    for other in [empty("int32", &[3, 0]), empty("int32", &[0]), empty("float32", &[0, 3])] {
        assert_eq!(difference(empty("int32", &[0, 3]), other), Some(Difference::TensorType));
    }
}

#[test]
fn a_view_outside_its_storage_is_refused() {
    let view = |shape: &[usize], strides: &[isize], offset| {
        Tensor::strided(element(2).into(), shape, strides, Arc::new([0, 1, 2, 3]), offset)
    };
    let refused = [
        Tensor::new(element(2), &[2], [0; 3]),
        Tensor::new(element(2), &[2], [0; 5]),
        Tensor::new(element(2), &[usize::MAX, 2], [0; 4]),
        Tensor::splat(element(2), &[2], &[0]),
        view(&[2], &[2], 1),
        view(&[2], &[-2], 1),
        view(&[2], &[], 0),
        view(&[3], &[isize::MAX], 0),
        view(&[0], &[2], 5),
        view(&[1 << 40, 2], &[0, 2], 0),
    ];
    for (case, result) in refused.iter().enumerate() {
        assert!(matches!(result, Err(Error::Tensor(_) | Error::Limit(_))), "{case}");
    }
    assert!(ElementType::encoded("raw", &[(1, 0xff)]).is_err());
}

#[test]
fn repeated_attempts_give_the_direct_answers() {
    const LEN: usize = 700_000;
    fn repeat<T>(arena: &mut Arena, mut ask: impl FnMut(&mut Arena) -> T) -> T {
        let mut work = TensorWork::default();
        arena.attempt(&mut work, &mut ask);
        assert!(work.is_pending());
        loop {
            work.run();
            let answer = arena.attempt(&mut work, &mut ask);
            if !work.is_pending() {
                return answer;
            }
        }
    }
    let mut arena = Arena::new();
    let [a, copy, miss] = [0, 0, 1].map(|last| {
        let layers = [5, 6, last, 7].map(|byte| {
            let mut bytes = vec![9; LEN];
            bytes[LEN - 1] = byte;
            arena.tensor(Tensor::new(element(1), &[LEN], bytes).unwrap()).unwrap()
        });
        arena.build(SchemaId::TUPLE, structhash::Identity::Fresh, layers).unwrap()
    });
    let exact = Options::EXACT;
    assert_eq!(repeat(&mut arena, |arena| arena.equal(&a, &copy, exact)), Ok(true));
    assert_eq!(repeat(&mut arena, |arena| arena.equal(&a, &miss, exact)), Ok(false));
    assert!(repeat(&mut arena, |arena| arena.compare(&a, &miss, exact)).unwrap().is_lt());
    assert_eq!(repeat(&mut arena, |arena| arena.hash(&a, exact)), arena.hash(&copy, exact));
    assert_eq!(
        repeat(&mut arena, |arena| arena.fingerprint(&a, false)),
        arena.fingerprint(&copy, false)
    );
    [a, copy, miss].into_iter().for_each(|term| arena.release(term));
    assert_empty(&arena);
}
