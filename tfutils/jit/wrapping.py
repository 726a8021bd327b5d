"""Makes signed integers wrap around in kernels. Nothing else relies on the inside of Numba's compiler.

Numba tells LLVM that they never overflow (`nsw`), and has no option against it. This relies on the name of
its `NativeLowering` pass, on that pass's `lowering_class`, and on `post_lower` running before LLVM optimises.
Without it, LLVM deletes tests for overflow, and the text reader takes integers that are out of range.
"""

from typing import Any

from numba.core import compiler, compiler_machinery, lowering, typed_passes


class _WrappingLower(lowering.Lower):  # type: ignore[misc]
    def post_lower(self) -> None:
        for block in self.function.blocks:
            for instruction in block.instructions:
                instruction.flags = [flag for flag in instruction.flags if flag != "nsw"]
        super().post_lower()


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _WrappingLowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "tfutils_wrapping_lowering"
    lowering_class = _WrappingLower


class WrappingCompiler(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_WrappingLowering if step is typed_passes.NativeLowering else step, description)
            for step, description in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]
