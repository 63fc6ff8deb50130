"""create-tool: a Python tool that the model drafts, or an instruction taken as given."""

import ast
from dataclasses import replace

from planner.messages import Message
from workbench.catalog.skill import check_name, write_skill
from workbench.catalog.spec import ToolSpec
from workbench.drafting.drafter import Drafter, DraftTask, Files
from workbench.drafting.examples import Example, as_called, find_examples, recites
from workbench.drafting.outcome import told
from workbench.drafting.references import references
from workbench.drafting.replies import CODE, EXAMPLES, SKILL, TESTS, ReplyError, parsed
from workbench.drafting.skill import under_header
from workbench.errors import InputError, ToolError
from workbench.gates.analysis.sources import SourceFile, external_imports, is_test
from workbench.gates.analysis.usage import find_uses
from workbench.gates.duplicates import similar_tools
from workbench.gates.report import Report
from workbench.proposals.proposal import Origin, Proposal

_LONGEST_DESCRIPTION = 1024
_LONGEST_NOTES = 600
_CHANCE = {"random", "secrets", "uuid"}
_CLOCK = {"now", "utcnow", "today", "time"}


def create(drafter: Drafter, name: str, description: str, requirements: str, kind: str) -> str:
    """What was made and what to do next. Raises if it was refused, or fails its gates."""
    description = " ".join(description.split())
    header = {"name": name, "type": kind, "description": description}
    scope = drafter.ctx.scope
    earlier = scope.run.notes("create-tool")
    _refuse_second_call(drafter, earlier[0] if earlier else None)
    if earlier and (made := _made_before_restart(drafter, name)):
        return made
    _refuse_bad_input(drafter, name, description, requirements)
    if kind == "python":
        drafter.gateway.names(drafter.choice)
    claim = {"path": scope.path, "name": name}
    _refuse_second_call(drafter, scope.run.note("create-tool", "call", claim))

    goal = drafter.journal.get(scope.run.id, steps=False).goal if scope.run.id else ""
    origin = Origin("create-tool", reason=goal, requirements=requirements)
    similar = similar_tools(name, description, _neighbours(drafter), drafter.catalog.reserved)
    if kind == "instruction":
        task, files = DraftTask(name, origin, {}), {SKILL: write_skill(header, requirements)}
        proposal = drafter.stage(task, files, "", supersede=False)
        return _finish(drafter, proposal, similar)
    creation = _Creation(drafter, header, origin)
    draft = drafter.draft(creation, creation.opening)
    return _finish(
        drafter, drafter.stage(creation, draft.files, draft.model, supersede=False), similar
    )


class _Creation(DraftTask):
    def __init__(self, drafter: Drafter, header: dict[str, str], origin: Origin) -> None:
        super().__init__(header["name"], origin, {})
        self._drafter, self._header = drafter, header
        self._examples = find_examples(origin.requirements, self.name)
        self._bound = False
        """Once the examples have applied to one draft, they bind every later one."""
        self._references = references(drafter, f"{self.name} {header['description']}")
        self._wanted = [CODE, TESTS, SKILL]
        if drafter.guided:
            # A small model's own tests are wrong more often than its code.
            self._wanted = [CODE] if self._examples else [CODE, TESTS]

    def opening(self) -> list[Message]:
        """Each reference tool is an earlier turn, which shows the form of a reply as well."""
        render, description = self._drafter.render, self._header["description"]
        messages = [
            Message.system(render("system", wanted=self._wanted, brief=self._drafter.guided))
        ]
        for each in self._references:
            files = {name: each.files[name] for name in self._wanted}
            messages.append(self._request(each.name, each.description, each.requirements))
            messages.append(Message.assistant(render("files", files=files)))
        return [*messages, self._request(self.name, description, self.origin.requirements)]

    def merged(self, files: Files, written: Files) -> Files:
        files = {**files, **written}
        files.pop(EXAMPLES, None)
        if CODE not in files:
            raise ReplyError(f"The reply held no {CODE}. Put it, whole, in a fenced code block.")
        module = parsed(files[CODE])
        asked = self.origin.requirements
        examples = as_called(self._examples, module) if module else self._examples
        if module and self._drafter.guided and recites(module, examples, asked):
            raise ReplyError("The code spells out an example. It must work for any input.")
        self._bound = self._bound or bool(module and _is_pure(module))
        if self._bound and self._examples:
            if TESTS not in self._wanted:
                files = {name: text for name, text in files.items() if not is_test(name)}
            tests = self._drafter.render(EXAMPLES, examples=examples, awaited=_awaited(module))
            files[EXAMPLES] = tests + "\n"
        elif module and TESTS not in self._wanted and not self._unasked(files):
            self._wanted.append(TESTS)
        files[SKILL] = under_header(files.get(SKILL), self._header, self._notes())
        return files

    def objections(self, files: Files, report: Report) -> list[str]:
        return [f"Use the standard library, not {name}." for name in self._unasked(files)]

    def _unasked(self, files: Files) -> list[str]:
        """A small model reaches for packages that it does not need, or makes them up."""
        if not self._drafter.guided or not (module := parsed(files[CODE])):
            return []
        asked = self.origin.requirements.lower()
        imports = external_imports([SourceFile(CODE, module)])
        return [
            it.module for it in imports if not (it.module.lower() in asked or it.package in asked)
        ]

    def as_written(self, files: Files) -> Files:
        unasked = {EXAMPLES, SKILL} - set(self._wanted)
        return {name: text for name, text in files.items() if name not in unasked}

    def _request(self, name: str, description: str, requirements: str) -> Message:
        asked = {"name": name, "description": description, "requirements": requirements.strip()}
        return Message.user(self._drafter.render("create", **asked))

    def _notes(self) -> str:
        """Usage notes are in the planner's prompts, so long requirements do not serve as them."""
        requirements = self.origin.requirements
        brief = len(requirements) <= _LONGEST_NOTES and "def " not in requirements
        examples: list[Example] = self._examples[:2] if self._bound else []
        return requirements if brief else self._drafter.render("notes", examples=examples)


def _is_pure(module: ast.Module) -> bool:
    """An example of a tool that reads files, the network or the clock only illustrates."""
    sources = [SourceFile(CODE, module)]
    reaches_out = any(use.certainty != "possible" for use in find_uses(sources))
    chance = any(dotted.partition(".")[0] in _CHANCE for _, dotted, _ in sources[0].imports())
    calls = (node for node in ast.walk(module) if isinstance(node, ast.Call) and not node.args[1:])
    clock = any(getattr(call.func, "attr", "") in _CLOCK for call in calls)
    return not (reaches_out or chance or clock or external_imports(sources))


def _awaited(module: ast.Module | None) -> bool:
    return any(isinstance(node, ast.AsyncFunctionDef) for node in (module.body if module else ()))


def _refuse_second_call(drafter: Drafter, claim: dict[str, str] | None) -> None:
    if claim and claim["path"] != drafter.ctx.scope.path:
        raise ToolError(
            f"create-tool can be called once in a run, and this run already called it for "
            f"'{claim['name']}'. Nothing was created. Go on with the tools that exist."
        )


def _refuse_bad_input(drafter: Drafter, name: str, description: str, requirements: str) -> None:
    catalog = drafter.catalog
    if catalog.reserved(check_name(name)):
        raise InputError(f"'{name}' is the name of a built-in tool. Choose another name.")
    if taken := (live := catalog.get(name)) or drafter.staging.get(name):
        raise InputError(
            f"A tool named '{taken.name}' is already {live.state if live else 'staged'}. "
            "Use it, improve it, or choose another name."
        )
    if not 0 < len(description) <= _LONGEST_DESCRIPTION:
        raise InputError(f"Give a description: one line of 1 to {_LONGEST_DESCRIPTION} characters.")
    if not requirements.strip():
        raise InputError("The requirements are empty. Say what the tool must do.")


def _made_before_restart(drafter: Drafter, name: str) -> str | None:
    """This call is being retried, and may have got as far as staging or promotion."""
    run = drafter.ctx.scope.run.id
    if (proposal := drafter.staging.get(name)) and proposal.origin.run == run:
        return _finish(drafter, proposal, [])
    if drafter.catalog.get(name) and (live := drafter.staging.live(name)).origin.run == run:
        drafter.ctx.offer(name)
        return told(drafter, "created", live, live=True, similar=[])
    return None


def _neighbours(drafter: Drafter) -> list[ToolSpec]:
    live = [tool.spec for tool in drafter.catalog.tools() if tool.spec]
    return live + [proposal.spec for proposal in drafter.staging.proposals() if proposal.spec]


def _finish(drafter: Drafter, proposal: Proposal, similar: list[ToolSpec]) -> str:
    if live := bool(drafter.intake.promote_by_policy(proposal.name)):
        proposal = replace(proposal, folder=drafter.workspace.tools / proposal.name)
    if proposal.state != "failed":
        drafter.ctx.offer(proposal.name)
    return told(drafter, "created", proposal, live=live, similar=similar)
