import ctypes
import platform

import pytest

from tfutils.jit.elf import linked
from tfutils.jit.machine import LoadedObject, compile_object, host_target

SOURCE = """
@table = {kind} [3 x i64] [i64 10, i64 20, i64 30], align 64
@word = internal constant [5 x i8] c"four\\00"
declare i64 @strlen(ptr) nobuiltin
define i64 @pick(i64 %at) {{
  %place = getelementptr i64, ptr @table, i64 %at
  %value = load i64, ptr %place
  %length = call i64 @strlen(ptr @word)
  %sum = add i64 %value, %length
  ret i64 %sum
}}
"""


@pytest.mark.parametrize("kind", ["constant", "global"])
def test_code_reaches_its_data_and_the_c_library_whoever_links_it(kind):
    code = compile_object(SOURCE.format(kind=kind), host_target(), optimize=False)
    assert bool(linked(code)) == (kind == "constant" and platform.machine() == "x86_64")
    loaded = LoadedObject(code)
    pick = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(loaded.address("pick"))
    assert list(map(pick, range(3))) == [14, 24, 34]


def test_a_function_that_the_process_lacks_is_left_to_llvm():
    source = SOURCE.format(kind="constant").replace("strlen", "no_such_function")
    assert linked(compile_object(source, host_target(), optimize=False)) is None
