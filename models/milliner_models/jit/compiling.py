"""A quicker way through numba, for kernels that are loops over numbers and allocate nothing.

numba optimises every function and turns it into machine code, and does both again inside each
caller, and theirs. Here a `routine` is only translated, and its kernel is optimised once, whole.
"""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir as llvm
from numba import extending, types
from numba.core import (
    cgutils,
    codegen,
    compiler,
    compiler_machinery,
    ir,
    typed_passes,
    untyped_passes,
)
from numba.core.registry import cpu_target
from numba.core.typing import templates

F = TypeVar("F", bound=Callable[..., Any])

I8, I32, I64 = map(llvm.IntType, (8, 32, 64))


def call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    """Within an intrinsic, a call of one of LLVM's or of the C library's functions."""
    signature = llvm.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def intrinsic(define: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], extending.intrinsic(define))


def _chooser(prefers: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    @intrinsic
    def choose(typing: Any, first: Any, second: Any) -> Any:
        kind = typing.unify_types(types.unliteral(first), types.unliteral(second))

        def build(context: Any, builder: Any, _: Any, both: Any) -> Any:
            compare = context.get_function(prefers, types.boolean(kind, kind))
            return builder.select(compare(builder, both[::-1]), both[1], both[0])

        return kind(kind, kind), build

    return choose


# numba compiles a function for each use of these with new types, and leaves `int` of a byte a byte.
_BUILT_IN = {min: _chooser(operator.lt), max: _chooser(operator.gt), int: np.int64}


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _ReplaceBuiltIns(compiler_machinery.FunctionPass):  # type: ignore[misc]
    _name = "milliner_built_ins"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for statement in block.find_insts(ir.Assign):
                if isinstance(name := statement.value, ir.Global) and callable(name.value):
                    name.value = _BUILT_IN.get(name.value, name.value)
        return True


class _KernelLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Of numba's three rounds of optimising, the first two serve to remove reference counts."""

    def _optimize_functions(self, _: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _RoutineLibrary(_KernelLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class Lean(compiler.CompilerBase):  # type: ignore[misc]
    """A `pipeline_class` without closures, comprehensions, `with`, `raise` or array expressions.

    `min` and `max` take two numbers, and `int` gives an int64.
    """

    def define_pipelines(self) -> list[Any]:
        state = self.state
        if state.library is None:
            state.library = _KernelLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
            state.library.enable_object_caching()
        pipeline = compiler_machinery.PassManager("lean")
        for step in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            _ReplaceBuiltIns,
            untyped_passes.ReconstructSSA,
            typed_passes.NopythonTypeInference,
            typed_passes.PreLowerStripPhis,
            typed_passes.IRLegalization,
            typed_passes.NativeLowering,
            typed_passes.NoPythonBackend,
        ):
            pipeline.add_pass(step)
        pipeline.finalize()
        return [pipeline]


def routine(fastmath: set[str] | bool = False, inline: bool = False) -> Callable[[F], F]:
    """A function that only kernels call, compiled by `Lean`. What is annotated `int` is int64."""

    def decorate(function: F) -> F:
        notes = [each.annotation for each in inspect.signature(function).parameters.values()]

        @functools.cache
        def translated(kinds: tuple[Any, ...]) -> Any:
            return _translate(function, kinds, fastmath, inline)

        class Typing(templates.AbstractTemplate):  # type: ignore[misc]
            key = function

            def generic(self, given: Any, _: Any) -> Any:
                pairs = zip(notes, map(types.unliteral, given), strict=True)
                kinds = tuple(types.int64 if note is int else kind for note, kind in pairs)
                return translated(kinds).signature

        @extending.lower_builtin(function, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            found = translated(signature.args)
            context.add_linking_libs([found.library])
            return context.call_internal(builder, found.fndesc, signature, arguments)

        templates.infer_global(function, types.Function(Typing))
        vars(function)["translated"] = translated
        return function

    return decorate


def _translate(
    function: Any, kinds: tuple[Any, ...], fastmath: set[str] | bool, inline: bool
) -> Any:
    flags, target = compiler.Flags(), cpu_target.target_context
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt, flags.error_model, flags.fastmath = False, "numpy", fastmath
    flags.forceinline = inline
    library = _RoutineLibrary(target.codegen(), function.__qualname__)
    return compiler.compile_extra(
        cpu_target.typing_context, target, function, kinds, None, flags, {}, library, Lean
    )
