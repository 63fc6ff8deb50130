from workbench.drafting.improving import improve
from workbench.wiring import Context


def tool(error_summary: str, context: str = "", *, ctx: Context) -> str:
    forge = ctx.parts.drafter(ctx)
    return improve(forge, error_summary, context).summary(forge)
