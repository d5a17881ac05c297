//! NumPy arrays and DLPack producers as tensors, borrowed or copied.

use std::sync::Arc;

use hashbrown::HashMap;
use host::internal::{from_capsule, hooks, without_gil};
use host::{Global, Object, ReadError, read_ahead, scalars};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyString};
use structhash::{ElementType, Leaf, Strings, Tensor, Term};

/// By the address of the dtype, which the entry keeps in use.
static ELEMENT_TYPES: Global<HashMap<usize, (Object, Arc<ElementType>)>> = Global::new();

const KEPT_ELEMENT_TYPES: usize = 256;
const USUAL_STRING_LEN: usize = 10;

/// A tensor, and for one whose owner can free its memory, a function that raises once it has.
pub type Lent = (Term, Option<Object>);

pub fn tensor(array: &Bound<'_, PyAny>, copy: bool) -> Result<Lent, ReadError> {
    let py = array.py();
    let (mut tensor, check) = match array.cast_exact::<PyUntypedArray>() {
        Ok(array) => (from_numpy(array)?, None),
        Err(_) => {
            let (exported, check): (Bound<'_, PyAny>, Option<Bound<'_, PyAny>>) =
                hooks::call(py, "export_array", (array,))?.extract()?;
            let tensor = match exported.cast_exact::<PyUntypedArray>() {
                Ok(array) => from_numpy(array)?,
                Err(_) => from_capsule(&exported)?,
            };
            (tensor, check.filter(|_| !copy).as_ref().map(Object::from))
        }
    };
    if copy {
        crate::allocator::require_room()?;
        tensor = snapshot(py, &tensor)??;
    }
    Ok((host::with_arena(py, |arena| arena.tensor(tensor))?, check))
}

fn from_numpy(array: &Bound<'_, PyUntypedArray>) -> Result<Tensor, ReadError> {
    let dtype = array.dtype();
    if dtype.has_object() {
        return from_strings(array);
    }
    let element = element_type(&dtype)?;
    if !array.dtype().is(&dtype) {
        return Err(structhash::Error::Tensor("the array changed while it was read").into());
    }
    // SAFETY: NumPy's shape and strides describe memory that the array keeps alive.
    Ok(unsafe {
        host::borrow_tensor(
            array.as_any(),
            (*array.as_array_ptr()).fields.data.cast(),
            element,
            array.shape(),
            array.strides(),
        )?
    })
}

fn from_strings(array: &Bound<'_, PyUntypedArray>) -> Result<Tensor, ReadError> {
    let py = array.py();
    let (name, shape, stored_shape, elements): (String, Vec<usize>, Vec<usize>, Bound<'_, PyList>) =
        hooks::call(py, "string_elements", (array,))?.extract()?;
    let (mut strings, first) = (Strings::default(), elements.iter().next());
    // Growing would copy, and fault fresh memory in, several times over. Most strings are short.
    strings.reserve(elements.len(), elements.len().saturating_mul(USUAL_STRING_LEN))?;
    for element in &elements {
        read_ahead(element.as_ptr());
        if first.as_ref().is_some_and(|first| first.get_type_ptr() != element.get_type_ptr()) {
            return Err(PyErr::from_value(hooks::call(py, "not_strings", (array,))?).into());
        }
        if let Some(Leaf::Str(text)) = scalars::leaf(element.as_borrowed()) {
            strings.push(text)?;
            continue;
        }
        let bytes = match element.is_exact_instance_of::<PyString>() {
            true => element.call_method1("encode", ("utf-8", "surrogatepass"))?,
            false => element,
        };
        strings.push(bytes.cast::<PyBytes>().map_err(PyErr::from)?.as_bytes())?;
    }
    Ok(Tensor::packed_strings(&name, &shape, &stored_shape, strings)?)
}

fn element_type(dtype: &Bound<'_, numpy::PyArrayDescr>) -> Result<Arc<ElementType>, ReadError> {
    let (py, address) = (dtype.py(), dtype.as_ptr().addr());
    if let Some(known) = ELEMENT_TYPES.with(py, |known| Some(known.get(&address)?.1.clone())) {
        return Ok(known);
    }
    let (name, encoding): (String, Vec<(usize, u8)>) =
        hooks::call(py, "element_encoding", (dtype,))?.extract()?;
    let element = Arc::new(ElementType::encoded(&name, &encoding)?);
    // The fields of a structured dtype can be renamed in place.
    if !dtype.has_fields() {
        let _evicted = ELEMENT_TYPES.with(py, |known| {
            let evicted = (known.len() == KEPT_ELEMENT_TYPES).then(|| std::mem::take(known));
            (evicted, known.insert(address, (dtype.into(), element.clone())))
        });
    }
    Ok(element)
}

/// Copies, with the GIL released if that takes long.
pub fn snapshot(py: Python<'_>, tensor: &Tensor) -> PyResult<structhash::Result<Tensor>> {
    if tensor.byte_len() < 1 << 20 {
        return Ok(tensor.snapshot());
    }
    let copy = without_gil(py, |go_on| tensor.snapshot_while(go_on))?;
    Ok(copy.map(|copy| copy.expect("only an exception gives it up")))
}
