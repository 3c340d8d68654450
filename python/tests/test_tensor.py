import ctypes
import gc
import weakref

import numpy as np
import pytest
import triton_python_backend_utils as pb
from triton_python_backend_utils import _dlpack

NUMBERS = [scalar for name, scalar in pb.TRITON_STRING_TO_NUMPY.items() if name != "TYPE_STRING"]


def description(capsule):
    return _dlpack._Managed.from_address(_dlpack._pointer_of(capsule, b"dltensor")).tensor


@pytest.mark.parametrize("scalar", NUMBERS)
def test_numbers_are_shared_and_survive_dlpack(scalar):
    array = np.arange(6).reshape(2, 3).astype(scalar)
    tensor = pb.Tensor("x", array)
    assert (tensor.name(), tensor.shape(), tensor.is_cpu()) == ("x", [2, 3], True)
    assert tensor.as_numpy() is array
    assert pb.triton_to_numpy_type(tensor.triton_dtype()) == array.dtype
    assert pb.numpy_to_triton_type(array.dtype) == tensor.triton_dtype()
    for source in (tensor, tensor.to_dlpack()):
        back = pb.Tensor.from_dlpack("y", source).as_numpy()
        assert back.dtype == array.dtype and np.array_equal(back, array)
        assert np.shares_memory(back, array) and back.flags.writeable


@pytest.mark.parametrize(
    "array", [np.arange(6).reshape(2, 3).T, np.arange(6)[::2], np.arange(3, dtype=">f4"), np.array(2, ">i2")]
)
def test_other_layouts_become_contiguous_and_native(array):
    converted = pb.Tensor("x", array).as_numpy()
    assert converted.flags.c_contiguous and converted.dtype.isnative
    assert converted.shape == array.shape and np.array_equal(converted, array)


@pytest.mark.parametrize(
    ("name", "array", "error", "text"),
    [
        ("", np.ones(1), pb.TritonModelException, "empty"),
        (1, np.ones(1), TypeError, "must be a string"),
        ("x", [1], TypeError, "needs a NumPy array, got list"),
        ("x", np.array(["a"]), pb.TritonModelException, r"astype\(object\)"),
        ("x", np.ones(1, np.complex64), pb.TritonModelException, "complex64"),
    ],
)
def test_bad_tensors_are_refused(name, array, error, text):
    with pytest.raises(error, match=text):
        pb.Tensor(name, array)


def test_bytes_elements():
    encoded = pb.serialize_byte_tensor(np.array([[b"a\0", "é"], [3, b""]], dtype=object).T)
    assert pb.deserialize_bytes_tensor(encoded).tolist() == [b"a\0", b"3", "é".encode(), b""]
    assert pb.serialize_byte_tensor(np.array([b"ab", b"c"])) == b"\2\0\0\0ab\1\0\0\0c"
    assert pb.deserialize_bytes_tensor(pb.serialize_byte_tensor(np.array([]))).shape == (0,)
    for cut in (b"\2\0\0\0a", b"\0\0"):
        with pytest.raises(pb.TritonModelException, match="middle of an element"):
            pb.deserialize_bytes_tensor(cut)
    with pytest.raises(pb.TritonModelException, match="strings"):
        pb.Tensor("x", np.array([b"a"])).to_dlpack()


def test_type_lookups():
    assert pb.triton_string_to_numpy("TYPE_FP16") is np.float16
    assert [pb.numpy_to_triton_type(t) for t in (np.bool_, np.bytes_, object, np.str_)] == [1, 13, 13, None]
    assert [pb.triton_to_numpy_type(n) for n in (0, 1, 13, 14)] == [None, np.bool_, np.object_, None]


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (1, 4)])
def test_dlpack_with_numpy_on_the_other_side(shape):
    array = np.ones(shape, np.float32)
    array.flags.writeable = False
    assert np.array_equal(np.from_dlpack(pb.Tensor("x", array)), array)
    assert np.array_equal(pb.Tensor.from_dlpack("x", array).as_numpy(), array)


def test_dlpack_keywords():
    array = np.ones(2)
    tensor = pb.Tensor("x", array)
    assert tensor.__dlpack_device__() == (1, 0)
    assert not np.shares_memory(pb.Tensor.from_dlpack("y", tensor.__dlpack__(copy=True)).as_numpy(), array)
    with pytest.raises(BufferError):
        tensor.__dlpack__(dl_device=(2, 0))


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="no versioned capsules to read")
def test_versioned_capsules():
    array = np.arange(3)
    array.flags.writeable = False
    back = pb.Tensor.from_dlpack("x", array.__dlpack__(max_version=(1, 0))).as_numpy()
    assert back.tolist() == [0, 1, 2] and not back.flags.writeable


def test_bf16_travels_only_by_dlpack():
    capsule = np.array([0x3F80, 0x4000], np.uint16).__dlpack__()
    description(capsule).code = 4
    tensor = pb.Tensor.from_dlpack("x", capsule)
    with pytest.raises(pb.TritonModelException, match="BF16"):
        tensor.as_numpy()
    exported = tensor.to_dlpack()
    described = description(exported)
    assert (described.code, described.bits, tensor.triton_dtype()) == (4, 16, 14)
    assert ctypes.string_at(described.data, 4) == b"\x80\x3f\x00\x40"


def test_borrowed_memory_lives_exactly_as_long_as_its_views():
    array = np.arange(4)
    alive = weakref.ref(array)
    view = pb.Tensor.from_dlpack("x", array).as_numpy()[2:]
    del array
    gc.collect()
    assert alive() is not None and view.tolist() == [2, 3]
    del view
    assert alive() is None


def test_dlpack_refusals():
    used = np.ones(1).__dlpack__()
    pb.Tensor.from_dlpack("x", used)
    on_gpu = np.ones(1).__dlpack__()
    description(on_gpu).device_type = 2
    for source, text in [
        (used, "has not been used"),
        ([1], "got list"),
        (on_gpu, r"tensor\.cpu\(\)"),
        (np.ones((2, 3)).T, "not contiguous"),
        (np.ones(1, np.complex64), "not supported"),
    ]:
        with pytest.raises(pb.TritonModelException, match=text):
            pb.Tensor.from_dlpack("x", source)
