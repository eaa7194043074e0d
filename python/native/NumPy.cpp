#include "NumPy.h"
#include "Buffer.h"

#include "sluice/error.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <bit>

namespace sluice::python::numpy {
namespace {

/// A smaller result gains less from starting on a cache line than the second object costs.
constexpr size_t minAlignedBytes = 16 << 10;

nb::object orRaise(PyObject *object) {
  if (!object)
    throw nb::python_error();
  return nb::steal(object);
}

PyArrayObject *asArray(nb::handle object) {
  return reinterpret_cast<PyArrayObject *>(object.ptr());
}

uint8_t codeOf(PyArrayObject *array) {
  if (PyArray_ISBOOL(array))
    return SLUICE_DL_BOOL;
  if (PyArray_ISINTEGER(array))
    return PyArray_ISSIGNED(array) ? kDLInt : kDLUInt;
  if (PyArray_ISFLOAT(array))
    return kDLFloat;
  nb::handle type(reinterpret_cast<PyObject *>(PyArray_DESCR(array)));
  if (std::string_view(nb::str(type.attr("type").attr("__name__")).c_str()) == "bfloat16")
    return kDLBfloat;
  throw Error(std::string("its type ") + nb::str(type).c_str() + " is not supported");
}

/// A new reference.
PyArray_Descr *typeOf(DLDataType dtype) {
  constexpr int signedTypes[] = {NPY_INT8, NPY_INT16, NPY_INT32, NPY_INT64};
  constexpr int unsignedTypes[] = {NPY_UINT8, NPY_UINT16, NPY_UINT32, NPY_UINT64};
  constexpr int floatTypes[] = {NPY_NOTYPE, NPY_HALF, NPY_FLOAT, NPY_DOUBLE};
  int width = std::countr_zero(dtype.bits / 8U);
  if (dtype.code == kDLBfloat)
    return reinterpret_cast<PyArray_Descr *>(
        nb::module_::import_("sluice._frameworks").attr("numpy_bfloat16")().release().ptr());
  return PyArray_DescrFromType(dtype.code == kDLInt     ? signedTypes[width]
                               : dtype.code == kDLUInt  ? unsignedTypes[width]
                               : dtype.code == kDLFloat ? floatTypes[width]
                                                        : NPY_BOOL);
}

} // namespace

void load() {
  if (PyArray_ImportNumPyAPI() < 0)
    throw nb::python_error();
}

void read(Operand &operand) {
  PyArrayObject *array = asArray(operand.object);
  uint8_t code = codeOf(array);
  int64_t bytes = PyArray_ITEMSIZE(array), strides[NPY_MAXDIMS];
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
    // A field of a record may have a stride that is no whole number of elements. It gets copied.
    int64_t stride = PyArray_STRIDE(array, axis);
    strides[axis] = stride % bytes == 0 ? stride / bytes : -1;
  }
  DLTensor tensor =
      sluice_tensor(PyArray_DATA(array), code, 8 * bytes, PyArray_NDIM(array), PyArray_DIMS(array));
  tensor.strides = strides;
  operand.setTensor(tensor);
  operand.isReadOnly = !PyArray_ISWRITEABLE(array);
  operand.isEncoded = PyArray_ISBYTESWAPPED(array);
}

nb::object allocate(DLTensor &tensor) {
  nb::object base;
  if (size_t bytes = byteSize(tensor); bytes >= minAlignedBytes) {
    auto room = static_cast<npy_intp>(bytes + lineBytes);
    base = orRaise(PyArray_SimpleNew(1, &room, NPY_UINT8));
    char *start = PyArray_BYTES(asArray(base));
    tensor.data = start + -reinterpret_cast<uintptr_t>(start) % lineBytes;
  }
  nb::object array =
      orRaise(PyArray_NewFromDescr(&PyArray_Type, typeOf(tensor.dtype), tensor.ndim, tensor.shape,
                                   nullptr, tensor.data, base ? NPY_ARRAY_CARRAY : 0, nullptr));
  if (base)
    PyArray_SetBaseObject(asArray(array), base.release().ptr());
  tensor.data = PyArray_DATA(asArray(array));
  return array;
}

} // namespace sluice::python::numpy
