"""Two of Numba's pipelines, which between them optimise each function once.

Left to itself Numba optimises every subroutine and makes machine code of it, and then does both
again inside each caller, at every level of calling. Only the entry point's copy is ever run.

This is the only file that touches Numba's private parts.
"""

import gc
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from llvmlite import binding as llvm
from numba._dispatcher import compute_fingerprint
from numba.core import cgutils, config, event, typed_passes, types, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import intrinsic

from .._core.progress import relabelled

#: Numba's passes for what no subroutine has: with-blocks, closures and arithmetic on whole arrays.
_IDLE_PASSES = (
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.InlineInlinables,
    typed_passes.NopythonRewrites,
)


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """Only tidy up, so that there is less to copy into each caller."""
        module.data_layout = self.codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self.codegen._pass_builder())


class _Unoptimised(_Library):
    """Code that is optimised where it is linked in, such as Numba's own ``max``."""

    def _optimize_final_module(self) -> None:
        pass


class _Fragment(_Unoptimised):
    """Code that is only ever linked into other code, and so needs no machine code of its own."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Whole(_Library):
    def _optimize_final_module(self) -> None:
        # A function that nothing outside can call may lose the arguments that it does not use.
        # It must be private, which leaves no symbol. An internal one keeps its name, and the loader
        # would hand it to any later code that has a function of that name.
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr and not function.name.startswith(
                "NRT"
            ):
                function.linkage = llvm.Linkage.private
            elif function.name.startswith("_ZN7cpython"):  # long, and only unpacks the arguments
                function.add_function_attribute("noinline")
                function.add_function_attribute("optnone")
        self._run_passes()

    def _run_passes(self) -> None:
        super()._optimize_final_module()


class _LeanWhole(_Whole):
    def _run_passes(self) -> None:
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization = tuning.loop_interleaving = tuning.loop_unrolling = False
        builder = llvm.create_pass_builder(self.codegen._tm, tuning)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)


class SubroutineCompiler(Compiler):  # type: ignore[misc]
    #: By function and argument types. Numba asks again for each caller that has other flags.
    _results: ClassVar[dict[Any, Any]] = {}

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        key = function, self.state.args
        if key not in self._results:
            self._results[key] = self._compile_fragment(function)
        return self._results[key]._replace(metadata={})  # where each asker notes its own timings

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [each for each in pipeline.passes if each[0] not in _IDLE_PASSES]
        pipeline.finalize()
        return [pipeline]

    def _compile_fragment(self, function: Callable[..., Any]) -> Any:
        state = self.state
        state.library = _Fragment(state.targetctx.codegen(), function.__qualname__)
        # Numba compiles a callee again for each caller with other flags, so all have the same.
        inline, state.flags.forceinline = state.flags.forceinline, False
        state.flags.no_compile = state.flags.no_cpython_wrapper = True
        result = super().compile_extra(function)
        if inline:
            state.library.get_function(result.fndesc.mangled_name).add_function_attribute(
                "alwaysinline"
            )
        # Callers look the code up by its entry point, which can be any built-in that is unique.
        result = result._replace(entry_point=object().__sizeof__)
        state.targetctx.insert_user_function(result.entry_point, result.fndesc, [state.library])
        return result


class EntryCompiler(Compiler):  # type: ignore[misc]
    library: type[_Whole] = _Whole
    seconds: ClassVar[float] = 0.0

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        codegen = self.state.targetctx.codegen()
        self.state.library = self.library(codegen, function.__qualname__)
        self.state.library.enable_object_caching()
        with counted_as_compiling(), _without_waste(codegen):
            return super().compile_extra(function)


class LeanEntryCompiler(EntryCompiler):
    library = _LeanWhole


@contextmanager
def _without_waste(codegen: Any) -> Iterator[None]:
    """Numba compiles one thing at a time, so no other code is compiled meanwhile."""
    usual, collecting = codegen._library_class, gc.isenabled()
    codegen._library_class = _Unoptimised
    gc.disable()  # compiling makes millions of objects, and each collection would look at them all
    try:
        yield
    finally:
        codegen._library_class = usual
        if collecting:
            gc.enable()


def _call_at(_: Any, address: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        convention, kinds = context.call_conv, tuple(arguments)
        pointer = convention.get_function_type(types.none, kinds).as_pointer()
        function, given = builder.inttoptr(values[0], pointer), values[1]
        status, _ = convention.call_function(
            builder, function, types.none, kinds, cgutils.unpack_tuple(builder, given)
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(address, arguments), generate


#: ``call_at(address, arguments)`` calls an entry point that returns nothing, from compiled code.
#: The address must be the one that ``compile.address_of`` gives for just such arguments.
call_at = intrinsic(_call_at)


_types: dict[bytes, Any] = {}


def types_of(entry: Any, *arguments: Any) -> tuple[Any, ...]:
    """Typing a nested tuple takes a millisecond, so it is looked up as Numba's own calls do."""

    def type_of(value: Any) -> Any:
        if not isinstance(value, tuple):
            return entry.typeof_pyval(value)
        if (key := compute_fingerprint(value)) not in _types:
            _types[key] = entry.typeof_pyval(value)
        return _types[key]

    return tuple(map(type_of, arguments))


def machine_code(entry: Any, signature: tuple[Any, ...]) -> int:
    """The address of an entry point that has been compiled for these types."""
    result = entry.overloads[signature]
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


def before_compiling(action: Callable[[], None]) -> Any:
    """Within this context, act once if this thread misses the disk cache and starts to compile."""
    waiting = {threading.get_ident(): action}

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: Any) -> None:
            waiting.pop(threading.get_ident(), lambda: None)()

        def on_end(self, _: Any) -> None:
            pass

    return event.install_listener("numba:compile", Listener())


@contextmanager
def counted_as_compiling() -> Iterator[None]:
    started, before = time.monotonic(), EntryCompiler.seconds
    with relabelled("Compiling, on first use only"):
        yield
    EntryCompiler.seconds = before + time.monotonic() - started


def seconds_compiling() -> float:
    """So far, in this process."""
    return EntryCompiler.seconds


def checks_bounds() -> bool:
    return bool(config.BOUNDSCHECK)


def check_bounds(context: Any, builder: Any, index: Any, length: Any) -> None:
    cgutils.do_boundscheck(context, builder, index, length)


#: Without Numba's runtime nothing can be allocated, and no array is reference-counted.
AS_SUBROUTINE = {"_nrt": False, "no_cfunc_wrapper": True, "pipeline_class": SubroutineCompiler}
