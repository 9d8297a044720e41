"""A stand-in for a GPU, called "standin". It computes real values on the CPU, and refuses to mix devices as CUDA does.

torch can't forget a device, so call `install` only in a process of its own.
"""

from collections import Counter
from contextlib import ExitStack

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

NAME = "standin"
aten = torch.ops.aten
COPIES = (aten._to_copy.default, aten.copy_.default)
INDEXING = (aten.index.Tensor, aten.index_put.default, aten.index_put_.default, aten._index_put_impl_.default)
counts = Counter()  # of each operation, by (the device's type, the operation's name)


class OnStandIn(torch.Tensor):
    """It has a shape and strides of its own. Its values are in a CPU storage, which its own storage points to."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), options=None):
        return run(operation, arguments, options or {})

    def tolist(self):
        return self.cpu().tolist()

    def __format__(self, specification):
        return format(self.cpu(), specification)

    def __deepcopy__(self, memo):
        copy = self.detach().clone()
        is_parameter = isinstance(self, torch.nn.Parameter)
        return torch.nn.Parameter(copy, self.requires_grad) if is_parameter else copy


def wrap(values):
    layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
    tensor = torch.Tensor._make_wrapper_subclass(OnStandIn, values.shape, device=f"{NAME}:0", **layout)
    tensor.untyped_storage().values = values.untyped_storage()
    return tensor


def unwrap(tensor):
    storage = tensor.untyped_storage().values
    return torch.empty(0, dtype=tensor.dtype).set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


def run(operation, arguments, options):
    tensors = [leaf for leaf in tree_leaves((arguments, options)) if isinstance(leaf, torch.Tensor)]
    there = [tensor for tensor in tensors if isinstance(tensor, OnStandIn)]
    behind = [tensor for tensor in tensors if not isinstance(tensor, OnStandIn) and tensor.ndim]
    if operation in INDEXING and isinstance(arguments[0], OnStandIn):  # indices may stay on the CPU
        behind = [tensor for tensor in behind if not any(tensor is index for index in arguments[1])]
    if there and behind and operation not in COPIES:
        raise RuntimeError(f"Expected all tensors to be on the same device, but {operation} got cpu and {NAME}.")

    goes_there = torch.device(options["device"]).type == NAME if options.get("device") else bool(there)
    counts[NAME if goes_there else "cpu", operation.overloadpacket.__name__] += 1
    if not (there or goes_there):
        return operation(*arguments, **options)
    if goes_there and options.get("generator") is not None:
        raise RuntimeError(f"Expected a '{NAME}' device type for generator but found 'cpu'.")
    inner, inner_options = tree_map_only(OnStandIn, unwrap, (arguments, options))
    result = operation(*inner, **inner_options | ({"device": torch.device("cpu")} if options.get("device") else {}))
    if inner and result is inner[0] and operation._schema.is_mutable:
        if torch.Tag.inplace_view in operation.tags:  # such as squeeze_, which changes the shape alone
            with torch.utils._mode_utils.no_dispatch():
                arguments[0].data = wrap(result)
        return arguments[0]
    return tree_map_only(torch.Tensor, wrap, result) if goes_there else result


class EveryOperation(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        return run(operation, arguments, options or {})


class FromPython(TorchFunctionMode):
    """These functions copy Python's numbers to a device without an operation that `EveryOperation` would see."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        options = options or {}
        if function is torch.Tensor.__getitem__ and isinstance(arguments[1], list):
            arguments = arguments[0], torch.tensor(arguments[1], dtype=torch.long)
        if function is torch.Tensor.new_tensor:
            options = {"dtype": arguments[0].dtype, "device": arguments[0].device} | options
            function, arguments = torch.tensor, arguments[1:]
        if function in (torch.tensor, torch.as_tensor) and options.get("device"):
            values = function(*arguments, **options | {"device": "cpu"})
            return values.detach().to(options["device"]).requires_grad_(values.requires_grad)
        return function(*arguments, **options)


class Backend(_DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16, torch.float16]

    def get_rng_state(self, device):
        return torch.get_rng_state()

    def set_rng_state(self, state, device):
        torch.set_rng_state(state)


def install():
    """Add the device. Closing the result lets CPU code run at its usual speed again."""
    _setup_privateuseone_for_python_backend(NAME, Backend())
    modes = ExitStack()
    modes.enter_context(EveryOperation())
    modes.enter_context(FromPython())
    return modes
