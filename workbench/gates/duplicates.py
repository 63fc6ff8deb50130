"""Gate: warns when a live or staged tool seems to do the same job."""

from planner.names import canonical
from workbench.gates.context import GateContext
from workbench.gates.neighbours import staged_specs
from workbench.gates.report import Finding
from workbench.gates.similarity import similar_tools
from workbench.gates.sources import line_of
from workbench.gates.verdict import UNREADABLE, Verdict, judge


def check(subject: GateContext) -> Verdict:
    if not (spec := subject.new.spec):
        return UNREADABLE
    catalog = subject.services.catalog
    live = {canonical(it.name): it.spec for it in catalog.tools() if it.spec}
    staged = {canonical(it.name): it for it in subject.once(staged_specs)}
    similar = similar_tools(spec.name, spec.description, (staged | live).values(), catalog.reserved)
    line = line_of(subject.new.folder / spec.skill_file, "description")
    return judge(
        Finding(
            message=f"The {'live' if canonical(other.name) in live else 'staged'} tool "
            f"{other.name} seems to do the same job: {other.description[:200].rstrip('.')}.",
            file=spec.skill_file,
            line=line,
            fix=f"Use or improve {other.name}, or say in the description how this tool differs.",
            severity="warning",
        )
        for other in similar
    )
