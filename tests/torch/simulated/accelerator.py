"""An accelerator without a card: torch's spare back end, with the CPU doing its arithmetic.

Its tensors are ordinary ones, whose storage is host memory under the device's name. Each kernel
looks at that memory through CPU tensors, and runs the CPU's kernel. `install` lasts as long as the
process, and changes what torch takes for the machine's accelerator, so call it in a subprocess.
"""

import traceback
from contextlib import contextmanager
from functools import partial, partialmethod

import torch
from torch import Tensor
from torch._C import DispatchKey
from torch.utils import backend_registration

NAME = "simulated"
aten = torch.ops.aten

#: These only change what a tensor shows of its storage, so the CPU's code serves any device.
_VIEWS = (
    aten.as_strided.default,
    aten.view.default,
    aten._reshape_alias.default,
    aten.unfold.default,
    aten.set_.source_Storage_storage_offset,
)
#: torch would break these up in a way that CUDA does not, or that needs a kernel of another name.
_WHOLE = (aten.convolution.default, aten.convolution_backward.default)
#: The size or the type of their result depends on the values.
_READS = {
    aten._local_scalar_dense,
    aten.equal,
    aten.nonzero,
    aten.masked_select,
    aten._unique2,
    aten.unique_dim,
    aten.unique_consecutive,
    aten.bincount,
    aten.repeat_interleave,
}
_INDEXING = {aten.index, aten._index_put_impl_}
_PRODUCTS = {aten.mm, aten.bmm, aten.addmm, aten.baddbmm}
_CONVOLUTIONS = {aten.convolution, aten.convolution_backward}


class Waited(AssertionError):
    """The host waited for the device where it must not."""


class _State:
    waits = None  # a list, while they are forbidden
    has_pinned = False
    rounds_to_tf32 = False
    libraries = ()  # torch forgets the kernels of a library that is collected


@contextmanager
def _state(name, value):
    before = getattr(_State, name)
    setattr(_State, name, value)
    try:
        yield
    finally:
        setattr(_State, name, before)


@contextmanager
def never_waiting():
    """Raise `Waited` for a copy to or from the host, a read of a value or a synchronisation.

    It is raised on leaving, since a fall-back in the code under test might swallow it, and since an
    error in this back end's backward pass ends the process.
    """
    waits = []
    with _state("waits", waits):
        yield
    if waits:
        raise Waited(waits[0])


def from_pinned_memory():
    """Take copies from the host for those that CUDA makes without waiting."""
    return _state("has_pinned", True)


def rounding_to_tf32():
    """Round the factors of products and convolutions where torch's switches for CUDA allow it."""
    return _state("rounds_to_tf32", True)


def _wait(reason):
    if _State.waits == []:
        _State.waits.append(f"{reason}, at\n{''.join(traceback.format_stack(limit=12))}")


def _mixed(op):
    return RuntimeError(f"{op} expected all tensors to be on the same device.")


class _Module(backend_registration._DummyBackendModule):
    """``torch.simulated``. It draws from the CPU's generator, so the two give the same runs."""

    manual_seed = staticmethod(torch.default_generator.manual_seed)

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        torch.set_rng_state(state)

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]


def install():
    backend_registration._setup_privateuseone_for_python_backend(NAME, _Module())
    torch.accelerator.synchronize = lambda device=None: _wait("synchronize")
    # The device has no allocator, which `copy.deepcopy` would ask for a storage.
    torch.UntypedStorage.clone = partialmethod(_cloned, torch.UntypedStorage.clone)
    every, some = _State.libraries = [torch.library.Library(n, "IMPL") for n in ("_", "aten")]
    every.fallback(_run, "PrivateUse1")
    for op in _VIEWS:
        some.impl(op, partial(op._op_dk, DispatchKey.CPU), "PrivateUse1")
    for op in _WHOLE:
        some.impl(op, partial(_run, op), "PrivateUse1")
    some.impl(aten.copy_.default, _copy, "PrivateUse1")


def _is_here(value):
    return isinstance(value, Tensor) and not value.is_cpu


def _on_host(tensor):
    """Return a CPU tensor that shares the memory of one on the device."""
    memory = tensor.untyped_storage().on_host
    layout = tensor.storage_offset(), tensor.shape, tensor.stride()
    return torch.empty(0, dtype=tensor.dtype).set_(memory, *layout)


def _on_device(tensor, into=None):
    """Return a tensor on the device that shares a CPU tensor's memory, and keeps it alive."""
    if tensor.dtype in (torch.float64, torch.complex128):
        raise TypeError(f"The {NAME} device has no float64, as MPS has none.")
    storage = _renamed(tensor.untyped_storage())
    if into is None:
        into = torch._C._acc.create_empty_tensor((0,), tensor.dtype)
    layout = tensor.storage_offset(), tensor.shape, tensor.stride()
    aten.set_.source_Storage_storage_offset._op_dk(DispatchKey.CPU, into, storage, *layout)
    return into


def _renamed(memory):
    """Return the host's memory as a storage of the device."""
    place = memory.data_ptr(), torch.device(NAME, 0), memory.nbytes()
    storage = torch._C._construct_storage_from_data_pointer(*place)
    storage.on_host = memory
    return storage


def _cloned(storage, clone):
    return _renamed(clone(storage.on_host)) if storage.device.type == NAME else clone(storage)


def _copy(target, source, non_blocking=False):
    if not _is_here(target):
        _wait("a copy to the host")
    elif not _is_here(source) and not _State.has_pinned:
        _wait("a copy from memory that is not pinned")
    (_on_host(target) if _is_here(target) else target).copy_(
        _on_host(source) if _is_here(source) else source
    )
    return target


def _mapped(function, value):
    if isinstance(value, list | tuple):
        return type(value)(_mapped(function, item) for item in value)
    return function(value)


def _run(op, *arguments, **options):
    """Refuse what a GPU would refuse, and run the CPU's kernel."""
    kind, lent = op.overloadpacket, {}

    def to_host(value):
        if isinstance(value, torch.device):
            return torch.device("cpu")
        if not isinstance(value, Tensor):
            return value
        if value.is_cpu:
            if value.ndim and kind not in _INDEXING:  # a GPU takes a scalar from the host
                raise _mixed(op)
            return value
        twin = _on_host(value)
        lent[id(twin)] = value, twin, twin.data_ptr()
        return twin

    def to_device(value):
        if not isinstance(value, Tensor):
            return value
        return lent[id(value)][0] if id(value) in lent else _on_device(value)

    if kind in _READS:
        _wait(op)
    if kind in _INDEXING:
        _check_indexing(op, *arguments)
    arguments = _mapped(to_host, arguments)
    options = {name: _mapped(to_host, value) for name, value in options.items()}
    if _State.rounds_to_tf32 and _may_use_tf32(kind):
        arguments = _mapped(_as_tf32, arguments)
    result = op(*arguments, **options)
    for tensor, twin, address in lent.values():
        if twin.data_ptr() != address or twin.shape != tensor.shape:  # the kernel resized it
            _on_device(twin, into=tensor)
    return _mapped(to_device, result)


def _check_indexing(op, tensor, indices, values=None, *rest):
    if tensor.is_cpu or (values is not None and values.is_cpu and values.ndim):
        raise _mixed(op)
    if values is not None and values.ndim == 0:
        _wait(f"{op} with a number, which CUDA copies from the host")
    for index in indices:
        if index is not None and (index.is_cpu or index.dtype == torch.bool):
            _wait(f"{op} with a mask, or with indices from the host")


def _may_use_tf32(kind):
    if kind in _CONVOLUTIONS:
        return torch.backends.cudnn.conv.fp32_precision == "tf32"
    return kind in _PRODUCTS and torch.backends.cuda.matmul.fp32_precision == "tf32"


def _as_tf32(value):
    if not isinstance(value, Tensor) or value.dtype != torch.float32:
        return value
    return ((value.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)  # drops 13 bits
