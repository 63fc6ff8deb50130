"""Works out from syntax what a name in a tool's code stands for, across its modules."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence

from workbench.gates.analysis.sources import SourceFile, tool_functions

Function = ast.FunctionDef | ast.AsyncFunctionDef
Referent = ast.AST | str
"""An expression, a parameter or a definition; or the dotted name of something imported."""

CONTEXT = "<ctx>"
"""The dotted name given to the context that `tool` receives."""

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


class Bindings:
    """Ignores the order of statements: a name means everything that its scope ever gives it."""

    def __init__(self, sources: Sequence[SourceFile]) -> None:
        self.parents: dict[ast.AST, ast.AST] = {}
        self._modules = {source.module: source.tree for source in sources}
        self._bound: dict[tuple[ast.AST, str], list[Referent]] = defaultdict(list)
        self._starred: dict[ast.AST, list[str]] = defaultdict(list)
        for source in sources:
            for node in ast.walk(source.tree):
                self.parents.update(dict.fromkeys(ast.iter_child_nodes(node), node))
            self._bind_imports(source)
            for node in ast.walk(source.tree):
                self._bind_statement(node)
        self._bind_parameters(sources)

    def referents(self, start: ast.AST) -> list[Referent]:
        """What `start` finally stands for, once every alias is followed."""
        return self._resolve(start, set())

    def dotted_names(self, node: ast.AST) -> list[str]:
        """The imported or built-in names that `node` may be, such as `os.environ.get`."""
        return [each for each in self.referents(node) if isinstance(each, str)]

    def texts(self, node: ast.AST | None) -> list[str] | None:
        """The strings that `node` may be, or None if it is not known before the code runs."""
        values = [getattr(each, "value", None) for each in self.referents(node)] if node else []
        texts = [value for value in values if isinstance(value, str)]
        return texts if texts and len(texts) == len(values) else None

    def roots(self, start: ast.AST) -> set[str]:
        """The dotted names that the value of `start` is built from, as a path is from its base."""
        found: set[str] = set()
        seen: set[Referent] = set()
        queue: list[Referent] = [start]
        while queue:
            if (each := queue.pop()) in seen:
                continue
            seen.add(each)
            if isinstance(each, str):
                found.add(each)
            else:
                queue += self._operands(each)
        return found

    def _operands(self, node: ast.AST) -> list[Referent]:
        match node:
            case ast.Name():
                return self.referents(node)
            case ast.Attribute(value=inner):
                return [inner, *self.referents(node)]
            case ast.Call(func=function, args=arguments):
                return [function, *arguments[:1]]
            case ast.FunctionDef():
                returns = (each for each in ast.walk(node) if isinstance(each, ast.Return))
                return [each.value for each in returns if each.value]
            case ast.BinOp(left=inner) | ast.JoinedStr(values=[inner, *_]):
                return [inner]
            case ast.Subscript(value=inner) | ast.FormattedValue(value=inner):
                return [inner]
            case ast.For(iter=inner) | ast.comprehension(iter=inner):
                return [inner]
            case ast.arg(annotation=ast.expr() as inner):
                return [inner]
        return []

    def _resolve(self, referent: Referent, seen: set[object]) -> list[Referent]:
        if referent in seen:
            return []
        seen.add(referent)
        return [
            final
            for step in self._step(referent, seen)
            for final in ([step] if step is referent else self._resolve(step, seen))
        ]

    def _step(self, referent: Referent, seen: set[object]) -> list[Referent]:
        match referent:
            case str():
                return self._in_own_module(referent) or [referent]
            case ast.Name(id=name):
                return self._look_up(referent, name, seen)
            case ast.Attribute(value=owner, attr=name):
                return self._members(owner, name, seen) or [referent]
            case ast.Call(func=ast.Name(id="getattr"), args=[owner, ast.Constant(str(name)), *_]):
                return self._members(owner, name, seen) or [referent]
            case ast.Call(
                func=ast.Name(id="__import__" | "import_module")
                | ast.Attribute(attr="import_module"),
                args=[ast.Constant(str(name)), *_],
            ):
                return [name]
            case ast.IfExp(body=first, orelse=second):
                return [first, second]
            case ast.For(iter=items) | ast.comprehension(iter=items):
                lists = self._resolve(items, set(seen))
                return [item for each in lists for item in getattr(each, "elts", ())] or [referent]
        return [referent]

    def _members(self, owner: ast.AST, name: str, seen: set[object]) -> list[Referent]:
        members: list[Referent] = []
        for each in self._resolve(owner, set(seen)):
            if isinstance(each, str):
                members.append(f"{each}.{name}")
            elif isinstance(each, ast.arg) and each.arg == "self":
                members += self._bound.get((self._scopes(each)[-1], f"self.{name}"), [])
        return members

    def _in_own_module(self, dotted: str) -> list[Referent]:
        module, _, name = dotted.rpartition(".")
        tree = self._modules.get(module)
        bound = self._bound.get((tree, name), []) if tree else []
        return [each for each in bound if each != dotted]

    def _look_up(self, node: ast.AST, name: str, seen: set[object]) -> list[Referent]:
        scopes = self._scopes(node)
        for scope in scopes:
            if bound := self._bound.get(variable := (scope, name)):
                # Following a variable through itself, as in `node = node.left`, would never end.
                known = variable in seen
                seen.add(variable)
                return [] if known else bound
        return [name, *(f"{module}.{name}" for module in self._starred[scopes[-1]])]

    def _scopes(self, node: ast.AST) -> list[ast.AST]:
        """From the innermost function out to the module."""
        scopes: list[ast.AST] = []
        while parent := self.parents.get(node):
            if isinstance(node := parent, (*_SCOPES, ast.Module)):
                scopes.append(node)
        return scopes

    def _bind(self, at: ast.AST, name: str, referent: Referent) -> None:
        self._bound[self._scopes(at)[0], name].append(referent)

    def _bind_imports(self, source: SourceFile) -> None:
        for node, dotted, name in source.imports():
            if name == "*":
                self._starred[source.tree].append(dotted.removesuffix(".*"))
            else:
                plain = isinstance(node, ast.Import) and dotted.startswith(f"{name}.")
                self._bind(node, name, name if plain else dotted)

    def _bind_statement(self, node: ast.AST) -> None:
        match node:
            case ast.Assign(targets=targets, value=value):
                for target in targets:
                    self._bind_target(target, value)
            case (
                ast.AnnAssign(target=target, value=ast.expr() as value)
                | ast.NamedExpr(target=target, value=value)
                | ast.withitem(optional_vars=ast.expr() as target, context_expr=value)
            ):
                self._bind_target(target, value)
            case ast.For(target=target) | ast.comprehension(target=target):
                self._bind_target(target, node)
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                if not isinstance(self.parents[node], ast.ClassDef):
                    self._bind(node, name, node)
            case ast.arg(arg=name) | ast.ClassDef(name=name):
                self._bind(node, name, node)

    def _bind_target(self, target: ast.expr, value: ast.AST) -> None:
        match target:
            case ast.Name(id=name):
                self._bind(target, name, value)
            case ast.Attribute(value=ast.Name(id="self"), attr=name):
                self._bound[self._scopes(target)[-1], f"self.{name}"].append(value)
            case ast.Tuple(elts=targets) | ast.List(elts=targets):
                values = getattr(value, "elts", [])
                paired = values if len(values) == len(targets) else targets
                for each, its_value in zip(targets, paired, strict=True):
                    self._bind_target(each, its_value)

    def _bind_parameters(self, sources: Sequence[SourceFile]) -> None:
        """A helper's parameter stands for what its callers pass; those of `tool` are unknown."""
        entries = [it for each in sources if each.file == "tool.py" for it in tool_functions(each)]
        passed: dict[tuple[ast.AST, str], list[Referent]] = defaultdict(list)
        for call in (node for node in self.parents if isinstance(node, ast.Call)):
            for callee in self.referents(call.func):
                if isinstance(callee, Function) and callee not in entries:
                    for name, value in _arguments(callee, call):
                        passed[callee, name].append(value)
        self._bound.update(passed)
        for entry in entries:
            if (entry, "ctx") in self._bound:
                self._bound[entry, "ctx"] = [CONTEXT]


def _arguments(function: Function, call: ast.Call) -> Iterator[tuple[str, ast.expr]]:
    names = [each.arg for each in (*function.args.posonlyargs, *function.args.args)]
    defaults = dict(zip(reversed(names), reversed(function.args.defaults), strict=False))
    keywords = {each.arg: each.value for each in call.keywords if each.arg}
    yield from (defaults | dict(zip(names, call.args, strict=False)) | keywords).items()
