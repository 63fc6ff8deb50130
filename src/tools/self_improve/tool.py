from workbench.forge.drafting import Forge
from workbench.forge.improving import improve
from workbench.parts import Context


def tool(error_summary: str, context: str = "", *, ctx: Context) -> str:
    forge = Forge(ctx, ctx.parts.staging)
    return improve(forge, error_summary, context).summary(forge)
