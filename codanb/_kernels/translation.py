"""A shorter way from Python to LLVM's language, for the plain loops that kernels are.

Numba is built for any program, and a first call would spend most of its time on what kernels never
use. Each shortcut here means what Numba's own way does, and all else is left to Numba. Kernels get
no closures, comprehensions, `with` or fused array expressions.
"""

import operator
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial, reduce
from typing import Any, ClassVar

import numpy as np
from llvmlite.ir import MDValue
from numba import types
from numba.core import cgutils, compiler, ir, lowering, typed_passes, untyped_passes
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass
from numba.core.ir_utils import get_definition, guard
from numba.extending import intrinsic
from numba.np.arrayobj import _empty_nd_impl


def _extreme(beats: Any) -> Any:
    def typer(typing: Any, a: Any, b: Any, c: Any = None) -> Any:
        given = [a, b] if c is None else [a, b, c]
        kind = typing.unify_types(*map(types.unliteral, given))

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            compare, best = context.get_function(beats, types.boolean(kind, kind)), values[0]
            for value in values[1 : len(given)]:
                best = builder.select(compare(builder, (value, best)), value, best)
            return best

        return kind(kind, kind, types.none if c is None else kind), generate

    return intrinsic(typer)


def _allocator(clears: bool) -> Any:
    def typer(typing: Any, shape: Any, dtype: Any = None) -> Any:
        is_tuple = isinstance(shape, types.BaseTuple)
        n_axes = len(shape) if is_tuple else 1
        array = types.Array(types.float64 if dtype is None else dtype.dtype, n_axes, "C")

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            sizes = cgutils.unpack_tuple(builder, values[0]) if is_tuple else values[:1]
            for size in sizes:
                with cgutils.if_unlikely(builder, cgutils.is_neg_int(builder, size)):
                    context.call_conv.return_user_exc(builder, ValueError, ("negative size",))
            # Beside an allocation a call is free, and inlined copies would each be compiled.
            if "alwaysinline" not in builder.function.attributes:
                builder.function.attributes.add("noinline")
            new = _empty_nd_impl(context, builder, array, sizes)
            if clears:
                cgutils.memset(builder, new.data, builder.mul(new.itemsize, new.nitems), 0)
            return new._getvalue()

        sizes = types.UniTuple(types.intp, n_axes) if is_tuple else types.intp
        return array(sizes, types.none if dtype is None else dtype), generate

    return intrinsic(typer)


@intrinsic
def _copy_to(typing: Any, target: Any, source: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        new, old = map(partial(context.make_helper, builder), signature.args, values)
        with cgutils.if_unlikely(builder, builder.icmp_signed("!=", new.nitems, old.nitems)):
            context.call_conv.return_user_exc(builder, ValueError, ("unequal lengths",))
        cgutils.raw_memmove(builder, new.data, old.data, new.nitems, new.itemsize)
        return context.get_dummy_value()

    is_plain = all(kind.is_c_contig and kind.ndim == 1 for kind in (target, source))
    if is_plain and target.mutable and target.dtype == source.dtype:
        return types.none(target, source), generate
    return None


# By function and number of arguments. Numba would compile a function for each type and math mode.
_SUBSTITUTES = {
    **dict.fromkeys([(min, 2), (min, 3)], _extreme(operator.lt)),
    **dict.fromkeys([(max, 2), (max, 3)], _extreme(operator.gt)),
    (np.copyto, 2): _copy_to,
    **dict.fromkeys([(np.empty, 1), (np.empty, 2)], _allocator(clears=False)),
    **dict.fromkeys([(np.zeros, 1), (np.zeros, 2)], _allocator(clears=True)),
}


def _global_value(function: Any, value: Any) -> Any:
    if getattr(value, "op", None) == "getattr":
        owner = _global_value(function, function._definitions[value.value.name][0])
        return getattr(np, value.attr) if owner is np else None
    return value.value if isinstance(value, ir.Global) else None


@register_pass(mutates_CFG=False, analysis_only=False)
class _Substitute(FunctionPass):
    _name = "codanb_substitute"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        blocks = state.func_ir.blocks.values()
        lines = {line.target.name: line for block in blocks for line in block.find_insts(ir.Assign)}
        for call in (call for block in blocks for call in block.find_exprs("call")):
            line = lines[call.func.name]
            key = _global_value(state.func_ir, line.value), len(call.args)
            # A temporary is called once, whereas a named variable may serve other calls too.
            if key in _SUBSTITUTES and line.target.is_temp and not (call.kws or call.vararg):
                line.value = ir.Global(key[0].__name__, _SUBSTITUTES[key], line.loc)
        return True


class _Remembering:
    """A typing context that resolves an operator once for each list of types."""

    known: ClassVar[dict[Any, Any]] = {}

    def __init__(self, typing: Any) -> None:
        self.typing = typing

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        if isinstance(function, types.Dispatcher):  # a constant would compile another copy
            arguments = tuple(map(types.unliteral, arguments))
        key = getattr(function, "typing_key", function)
        is_plain = key in (len, range, bool, abs) or getattr(key, "__module__", "") == "_operator"
        if keywords or not is_plain:
            return self.typing.resolve_function_type(function, arguments, keywords)
        if all(isinstance(kind, types.Number) for kind in arguments):
            arguments = tuple(map(types.unliteral, arguments))
        if (call := (function, *arguments)) not in self.known:
            self.known[call] = self.typing.resolve_function_type(function, arguments, keywords)
        return self.known[call]

    def resolve_setitem(self, *arguments: Any) -> Any:
        return self.resolve_function_type(operator.setitem, arguments, {})

    def __getattr__(self, name: str) -> Any:
        return getattr(self.typing, name)


@cache
def _has_counts(models: Any, kind: Any) -> bool:
    return models[kind].contains_nrt_meminfo()


def _uncounted(blocks: Any, dominators: Any, holds_arrays: Callable[[str], bool]) -> set[str]:
    """The variables that need no memory and no reference count.

    They are set once, before any use, and hold no arrays but the caller's or views of them.
    """
    n_settings: dict[str, int] = defaultdict(int)
    users = defaultdict(set)
    for label, block in blocks.items():
        for line in block.body:
            if isinstance(line, ir.Assign):
                n_settings[line.target.name] += 1
            for variable in line.list_vars():
                users[variable.name].add(label)

    found: set[str] = set()

    def is_lent(value: Any) -> bool:
        if getattr(value, "op", None) in ("getattr", "getitem", "static_getitem"):
            # An index that is an array makes a copy.
            arrays = [used.name for used in value.list_vars() if holds_arrays(used.name)]
            return arrays == [value.value.name] and value.value.name in found
        return isinstance(value, ir.Arg) or (isinstance(value, ir.Var) and value.name in found)

    for label, block in blocks.items():
        for line in block.find_insts(ir.Assign):
            name = line.target.name
            comes_first = all(label <= user and label in dominators[user] for user in users[name])
            if n_settings[name] == 1 and comes_first:  # noqa: SIM102
                if not holds_arrays(name) or is_lent(line.value):
                    found.add(name)
    return found


def _is_contiguous(array: Any, index: Any) -> bool:
    """Whether the index is some integers, and then at most a slice without a step."""
    indices = list(index) if isinstance(index, types.BaseTuple) else [index]
    if indices and isinstance(indices[-1], types.SliceType) and not indices[-1].has_step:
        indices.pop()
    return (
        isinstance(array, types.Array)
        and isinstance(array.dtype, types.Number)
        and (array.layout, array.aligned) == ("C", True)
        and all(isinstance(kind, types.Integer) for kind in indices)
        and index != types.Tuple([])
    )


def _wrapped(builder: Any, at: Any, size: Any) -> Any:
    return builder.select(cgutils.is_neg_int(builder, at), builder.add(at, size), at)


def _clamped(builder: Any, value: Any, least: Any, most: Any) -> Any:
    value = builder.select(builder.icmp_signed("<", value, most), value, most)
    return builder.select(builder.icmp_signed(">", value, least), value, least)


def _start_count(builder: Any, span: Any) -> Any:
    """Numba's iterator over a range with a step of 1: the next value, stop, step, and how many."""
    start, stop, step = cgutils.unpack_tuple(builder, span, 3)
    place, left = (cgutils.alloca_once_value(builder, v) for v in (start, builder.sub(stop, start)))
    return cgutils.make_anonymous_struct(builder, [place, stop, step, left])


def _count(builder: Any, counter: Any) -> Any:
    """The next value, and whether there is one. As it cannot overflow, LLVM knows its sign."""
    place, stop = builder.extract_value(counter, 0), builder.extract_value(counter, 1)
    value = builder.load(place)
    goes_on = builder.icmp_signed("<", value, stop)
    with builder.if_then(goes_on):  # LLVM would otherwise carry two counters round the loop
        builder.store(builder.add(value, value.type(1), flags=["nsw"]), place)
    return cgutils.make_anonymous_struct(builder, [value, goes_on])


def _loop_hints(module: Any) -> Any:
    """Unrolled copies of scalar loops would be a third of the machine code."""
    hint = module.add_metadata(["llvm.loop.unroll.runtime.disable"])
    loop = MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = loop, hint
    return loop


class _Lower(lowering.Lower):
    """Variables, indexing, arithmetic and loops in few instructions, with no more typing."""

    def init(self) -> None:
        super().init()
        graph = compute_cfg_from_blocks(self.blocks)
        self.uncounted = _uncounted(self.blocks, graph.dominators(), self._holds_arrays)
        self.values: dict[str, Any] = {}
        self.loop_ends = {
            self.blocks[label]
            for header, loop in graph.loops().items()
            for label, _ in graph.predecessors(header)
            if label in loop.body
        }

    def _holds_arrays(self, name: str) -> bool:
        return _has_counts(self.context.data_model_manager, self.typeof(name))

    def _field(self, array: Any, name: str) -> Any:
        model = self.context.data_model_manager[self.typeof(array.name)]
        return model.get(self.builder, self.loadvar(array.name), name)

    def _locate(self, array: Any, index: Any) -> tuple[Any, list[Any]]:
        """The address and the shape of a contiguous part."""
        builder, kinds, indices = self.builder, self.typeof(index.name), self.loadvar(index.name)
        sizes = cgutils.unpack_tuple(builder, self._field(array, "shape"))
        is_tuple, place, shape = isinstance(kinds, types.BaseTuple), None, []
        for axis, kind in enumerate(kinds if is_tuple else [kinds]):
            at, size = builder.extract_value(indices, axis) if is_tuple else indices, sizes[axis]
            if isinstance(kind, types.SliceType):
                start, stop = (
                    _wrapped(builder, builder.extract_value(at, end), size) for end in (0, 1)
                )
                at = _clamped(builder, start, size.type(0), size)
                shape.append(builder.sub(_clamped(builder, stop, at, size), at, flags=["nsw"]))
            else:
                at = self.context.cast(
                    builder, at, kind, types.intp if kind.signed else types.uintp
                )
                at = _wrapped(builder, at, size) if kind.signed else at
                if self.context.enable_boundscheck:
                    cgutils.do_boundscheck(self.context, builder, at, size, axis)
            place = at if place is None else builder.add(builder.mul(place, size), at)
        rest = sizes[axis + 1 :]
        place = reduce(builder.mul, rest, place)
        return builder.gep(self._field(array, "data"), [place]), shape + rest

    def _view(self, kind: Any, array: Any, data: Any, shape: list[Any]) -> Any:
        builder, model = self.builder, self.context.data_model_manager[kind]
        strides = cgutils.unpack_tuple(builder, self._field(array, "strides"))[-len(shape) :]
        fields = {
            "nitems": reduce(partial(builder.mul, flags=["nsw"]), shape),
            "data": data,
            "shape": cgutils.pack_array(builder, shape),
            "strides": cgutils.pack_array(builder, strides),
            **{name: self._field(array, name) for name in ("meminfo", "parent", "itemsize")},
        }
        view = model.get_value_type()(None)
        for name, value in fields.items():
            view = model.set(builder, view, value, name)
        self.incref(kind, view)
        return view

    def alloca_lltype(self, name: str, lltype: Any, datamodel: Any = None) -> Any:
        return cgutils.alloca_once(self.builder, lltype, name=name)

    def loadvar(self, name: str) -> Any:
        return self.values[name] if name in self.uncounted else super().loadvar(name)

    def lower_block(self, block: Any) -> None:
        self.pre_block(block)
        counts = self.context.enable_nrt
        for line in block.body:
            self.loc = line.loc
            if isinstance(line, ir.Assign) and (name := line.target.name) in self.uncounted:
                self.context.enable_nrt = counts and not self._holds_arrays(name)
                self.values[name] = self.lower_assign(self.typeof(name), line)
                self.context.enable_nrt = counts
            elif not (isinstance(line, ir.Del) and line.value in self.uncounted):
                self.lower_inst(line)
        if block in self.loop_ends:
            self.builder.block.terminator.set_metadata("llvm.loop", _loop_hints(self.module))
        self.post_block(block)

    def _is_call(self, expr: Any, function: Any) -> bool:
        """Whether it calls the function, with one or two arguments."""
        return (
            getattr(expr, "op", None) == "call"
            and getattr(self.typeof(expr.func.name), "typing_key", None) is function
            and len(expr.args) < 3
            and not expr.vararg
        )

    def _counts_by_one(self, variable: Any) -> bool:
        source = guard(get_definition, self.func_ir, variable)
        if getattr(source, "op", None) == "getiter":
            return self._counts_by_one(source.value)
        return self._is_call(source, range)

    def lower_expr(self, kind: Any, expr: Any) -> Any:
        builder = self.builder
        if self._is_call(expr, range):
            ends = [self._cast_var(end, kind.dtype) for end in expr.args]
            zero, one = ends[0].type(0), ends[0].type(1)
            return cgutils.make_anonymous_struct(builder, [zero, *ends, one][-3:])
        if self._is_call(expr, len) and isinstance(self.typeof(expr.args[0].name), types.Array):
            return builder.extract_value(self._field(expr.args[0], "shape"), 0)
        if expr.op == "getattr" and expr.attr == "shape":  # noqa: SIM102
            if isinstance(self.typeof(expr.value.name), types.Array):
                return self._field(expr.value, "shape")
        if expr.op in ("getiter", "iternext") and self._counts_by_one(expr.value):
            step = _start_count if expr.op == "getiter" else _count
            return step(builder, self.loadvar(expr.value.name))
        return super().lower_expr(kind, expr)

    def lower_getitem(self, kind: Any, expr: Any, array: Any, index: Any, signature: Any) -> Any:
        if not _is_contiguous(self.typeof(array.name), self.typeof(index.name)):
            return super().lower_getitem(kind, expr, array, index, signature)
        data, shape = self._locate(array, index)
        own = signature.return_type
        value = self._view(own, array, data, shape) if shape else self.builder.load(data)
        return self.context.cast(self.builder, value, own, kind)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        kind = self.typeof(array.name)
        if _is_contiguous(kind, self.typeof(index.name)):
            data, shape = self._locate(array, index)
            if not shape:
                return self.builder.store(self._cast_var(value, kind.dtype), data)
        return super().lower_setitem(array, index, value, signature)

    def lower_binop(self, kind: Any, expr: Any, operation: Any) -> Any:
        signature = self.fndesc.calltypes[expr]
        is_scalar = all(isinstance(given, types.Number) for given in signature.args)
        if operation is operator.pow or not is_scalar:  # a constant power becomes products
            return super().lower_binop(kind, expr, operation)
        values = list(map(self._cast_var, (expr.lhs, expr.rhs), signature.args))
        value = self.context.get_function(operation, signature)(self.builder, values)
        return self.context.cast(self.builder, value, signature.return_type, kind)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "codanb_lowering"
    lowering_class = _Lower


_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.DeadBranchPrune,
    untyped_passes.GenericRewrites,
    _Substitute,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.IRLegalization,
    typed_passes.AnnotateTypes,
    _Lowering,
    typed_passes.NoPythonBackend,
)


class Translator(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        self.state.typingctx = _Remembering(self.state.typingctx)
        passes = PassManager("nopython")
        for step in _PASSES:
            passes.add_pass(step)
        passes.finalize()
        return [passes]
