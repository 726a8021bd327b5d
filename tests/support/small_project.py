"""A C++ program of a few modules, with inline functions and exceptions, that builds in a moment."""

from pathlib import Path

FLAGS = "-Oz -ffunction-sections -fdata-sections"
LINK = "clang++-22 -fuse-ld=lld -Wl,--gc-sections {objects} -o {output}"

HEADER = """\
int sink(int);
struct Guard { int id; explicit Guard(int id) : id(sink(id)) {} ~Guard() { sink(-id); } };
template <int N> struct Stack {
  int items[N], size = 0;
  void push(int x) { if (size == N) throw N; items[size++] = x; }
  int pop() { return size ? items[--size] : sink(N); }
  int sum() { int total = 0; for (int i = 0; i < size; i++) total += sink(items[i]); return total; }
  void fill(int n) { Guard guard(n); while (n--) push(sink(n * N)); }
};
inline int mix(int a, int b) { return sink(a * 31 + b) ^ sink(b >> 3); }
"""
FUNCTION = """\
int work{n}(int x) {{
  Stack<{size}> stack; Guard guard(x);
  stack.fill(x % 3); stack.push(mix(x, {n}));
  {more}
  return stack.sum() + stack.pop();
}}
"""


def write_project(folder, modules=3):
    """Gives the sources. The program prints one number."""
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "stack.h").write_text(HEADER)
    count, sources = 4 * modules, [Path(folder, "main.cc")]
    declared = "".join(f"int work{n}(int);\n" for n in range(count))
    total = " + ".join(f"work{n}(n + {n})" for n in range(count))
    sources[0].write_text(
        f'extern "C" int printf(const char *, ...);\n{declared}int sink(int x) {{ return x % 1000; }}\n'
        f'int main(int n, char **) {{ printf("%d", {total}); }}\n'
    )
    for module in range(modules):
        functions = (
            FUNCTION.format(n=n, size=8 + n % 7, more="stack.push(stack.pop() + 1);" * (n % 3))
            for n in range(module, count, modules)
        )
        sources.append(Path(folder, f"part{module}.cc"))
        sources[-1].write_text('#include "stack.h"\n' + "".join(functions))
    return sources
