"""Turns a kernel's source into LLVM IR.

Every value is a 64-bit integer, so there are no types to infer, and each node of the syntax tree becomes an
instruction or two. LLVM's optimiser does the rest. What a kernel may not use is a `SyntaxError`.
"""

import ast
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from llvmlite import ir

from tfutils.errors import TFUtilsError
from tfutils.jit.machine import ENTRY_NAME
from tfutils.jit.primitives import WORD, Emitter

_ARITHMETIC = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.LShift: "shl", ast.RShift: "ashr",
    ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor",
}  # fmt: skip
_COMPARISONS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}


def kernel_ir(function: FunctionType) -> str:
    """A module whose one visible function is the kernel, callable from C."""
    module = ir.Module()
    _Translator(module, function, ENTRY_NAME)
    return str(module)


@cache
def _definitions(path: str) -> dict[CodeType, ast.FunctionDef]:
    """A file's functions, by their bytecode. One that was edited after it was imported is thus not found."""
    tree = ast.parse(Path(path).read_bytes())
    nodes = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    codes = [item for item in compile(tree, path, "exec").co_consts if isinstance(item, CodeType)]
    return {code: nodes[code.co_name] for code in codes if code.co_name in nodes}


class _Translator:
    """Adds one function to a module, and the helpers that it calls."""

    def __init__(self, module: Any, function: FunctionType, name: str) -> None:
        code = function.__code__
        self._path, self._globals = code.co_filename, function.__globals__
        if (definition := _definitions(self._path).get(code)) is None:
            raise TFUtilsError(f"{self._path} has changed since it was imported; start the program again")
        match definition.returns:
            case ast.Subscript(slice=ast.Tuple(items)):
                result = ir.ArrayType(WORD, len(items))
            case _:
                result = WORD
        native = ir.Function(module, ir.FunctionType(result, [WORD] * code.co_argcount), name)
        native.linkage = "external" if name == ENTRY_NAME else "internal"
        self._builder = builder = ir.IRBuilder(native.append_basic_block())
        self._variables = {variable: builder.alloca(WORD) for variable in code.co_varnames}
        for index, variable in enumerate(self._variables.values()):
            builder.store(native.args[index] if index < code.co_argcount else WORD(0), variable)
        self._loops: list[dict[type[ast.stmt], Any]] = []  # where `continue` and `break` go
        self._run(definition.body)
        if not builder.block.is_terminated:  # as after `while True`
            builder.ret(result(None))

    def _refusal(self, node: ast.stmt | ast.expr) -> SyntaxError:
        place = self._path, node.lineno, node.col_offset + 1, None
        return SyntaxError(f"a kernel cannot use {ast.unparse(node)!r:.80}", place)

    def _run(self, statements: list[ast.stmt]) -> None:
        builder = self._builder
        for statement in statements:
            match statement:
                case ast.Expr(value):
                    self._value(value)
                case ast.Assign(targets, value):
                    result = self._value(value)
                    for target in targets:
                        self._assign(target, result)
                case ast.AugAssign(target, operator, value):
                    operation = ast.copy_location(ast.BinOp(target, operator, value), statement)
                    self._assign(target, self._value(operation))
                case ast.If(test, body, otherwise):
                    with builder.if_else(self._truth(test)) as (then, or_else):
                        with then:
                            self._run(body)
                        with or_else:
                            self._run(otherwise)
                case ast.While(test, body, []):
                    self._loop(partial(self._truth, test), body)
                case ast.For(target, ast.Call(ast.Name("range"), bounds), body, []):
                    self._count(target, [*map(self._value, bounds)], body)
                case ast.Continue() | ast.Break():
                    builder.branch(self._loops[-1][type(statement)])
                case ast.Return(ast.expr() as value):
                    builder.ret(self._value(value))
                case _:
                    raise self._refusal(statement)

    def _assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name) if value.type == WORD:
                self._builder.store(value, self._variables[name])
            case ast.Tuple(items) if value.type == ir.ArrayType(WORD, len(items)):
                for index, item in enumerate(items):
                    self._assign(item, self._builder.extract_value(value, index))
            case _:
                raise self._refusal(target)

    def _loop(self, goes_on: Callable[[], Any], body: list[ast.stmt]) -> None:
        builder = self._builder
        top, inside, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(top)
        builder.position_at_end(top)
        builder.cbranch(goes_on(), inside, after)
        builder.position_at_end(inside)
        self._loops.append({ast.Continue: top, ast.Break: after})
        self._run(body)
        self._loops.pop()
        if not builder.block.is_terminated:
            builder.branch(top)
        builder.position_at_end(after)

    def _count(self, target: ast.expr, bounds: list[Any], body: list[ast.stmt]) -> None:
        builder = self._builder
        start, stop, step = [*([WORD(0)] * (len(bounds) == 1)), *bounds, WORD(1)][:3]
        with builder.goto_entry_block():
            counter = builder.alloca(WORD)
        builder.store(start, counter)

        def advance() -> Any:
            value = builder.load(counter)
            builder.store(builder.add(value, step), counter)
            is_within = builder.select(
                builder.icmp_signed(">", step, WORD(0)),
                builder.icmp_signed("<", value, stop),
                builder.icmp_signed(">", value, stop),
            )
            with builder.if_then(is_within):
                self._assign(target, value)
            return is_within

        self._loop(advance, body)

    def _truth(self, node: ast.expr) -> Any:
        return self._builder.icmp_signed("!=", self._value(node), WORD(0))

    def _value(self, node: ast.expr) -> Any:
        """An integer, a tuple of them, or a text for a primitive."""
        builder = self._builder
        match node:
            case ast.Name(name) if name in self._variables:
                return builder.load(self._variables[name])
            case ast.Name(name):
                return self._constant(self._globals.get(name), node)
            case ast.Constant(value):
                return self._constant(value, node)
            case ast.BinOp(ast.Constant(int(base)), ast.Pow(), ast.Constant(int(exponent))):
                return self._constant(base**exponent, node)
            case ast.BinOp(left, operator, right) if type(operator) in _ARITHMETIC:
                return getattr(builder, _ARITHMETIC[type(operator)])(self._value(left), self._value(right))
            case ast.UnaryOp(ast.USub(), operand):
                return builder.neg(self._value(operand))
            case ast.UnaryOp(ast.Invert(), operand):
                return builder.not_(self._value(operand))
            case ast.UnaryOp(ast.Not(), operand):
                return builder.zext(builder.not_(self._truth(operand)), WORD)
            case ast.Compare(left, operators, operands) if _COMPARISONS.keys() >= set(map(type, operators)):
                return self._comparison(self._value(left), operators, operands)
            case ast.BoolOp(operator, operands):
                return self._shortcut(operator, operands)
            case ast.IfExp(test, body, otherwise):
                return self._either(
                    self._truth(test), lambda: self._value(body), lambda: self._value(otherwise)
                )
            case ast.Tuple(items):
                result = ir.ArrayType(WORD, len(items))(None)
                for index, item in enumerate(items):
                    result = builder.insert_value(result, self._value(item), index)
                return result
            case ast.Call(ast.Name(name), arguments, []):
                return self._call(name, [*map(self._value, arguments)], node)
        raise self._refusal(node)

    def _constant(self, value: object, node: ast.expr) -> Any:
        if isinstance(value, str):
            return value
        if not isinstance(value, int) or not -(2**63) <= value < 2**63:
            raise self._refusal(node)
        return WORD(int(value))

    def _either(self, condition: Any, *makers: Callable[[], Any]) -> Any:
        """The first maker's value if the condition holds, else the second's. Only that one is computed."""
        builder, arrivals = self._builder, []
        with builder.if_else(condition) as branches:
            for branch, make in zip(branches, makers, strict=True):
                with branch:
                    arrivals.append((make(), builder.block))
        merged = builder.phi(arrivals[0][0].type)
        for value, block in arrivals:
            merged.add_incoming(value, block)
        return merged

    def _shortcut(self, operator: ast.boolop, operands: list[ast.expr]) -> Any:
        first = self._value(operands[0])
        if len(operands) == 1:
            return first
        decides = self._builder.icmp_signed("!=" if isinstance(operator, ast.Or) else "==", first, WORD(0))
        return self._either(decides, lambda: first, lambda: self._shortcut(operator, operands[1:]))

    def _comparison(self, left: Any, operators: list[ast.cmpop], operands: list[ast.expr]) -> Any:
        if not operators:
            return WORD(1)
        right = self._value(operands[0])
        holds = self._builder.icmp_signed(_COMPARISONS[type(operators[0])], left, right)
        return self._either(
            holds, lambda: self._comparison(right, operators[1:], operands[1:]), lambda: WORD(0)
        )

    def _call(self, name: str, arguments: list[Any], node: ast.expr) -> Any:
        builder = self._builder
        callee: Any = self._globals.get(name)
        if hasattr(callee, "is_kernel_primitive"):
            return callee(Emitter(builder), *arguments)
        if hasattr(callee, "is_kernel_helper") and len(arguments) == callee.__code__.co_argcount:
            symbol = f"{callee.__module__}.{callee.__name__}"
            if symbol not in builder.module.globals:
                _Translator(builder.module, callee, symbol)
            return builder.call(builder.module.globals[symbol], arguments)
        match name, arguments:
            case "int", [value]:
                return value
            case "abs", [value]:
                return builder.select(builder.icmp_signed("<", value, WORD(0)), builder.neg(value), value)
            case "min" | "max", [left, right]:
                return builder.select(
                    builder.icmp_signed("<" if name == "min" else ">", left, right), left, right
                )
        raise self._refusal(node)
