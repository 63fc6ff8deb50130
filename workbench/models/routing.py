"""Which models may answer a choice, in the order in which they are tried."""

from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase

from workbench.errors import ModelError
from workbench.models.discovery import BY_KEY, Listed, discover
from workbench.models.ollama import Ollama, ollama_address
from workbench.models.options import ModelOptions, Purpose
from workbench.models.target import LOCAL, OLLAMA, Target, resolve
from workbench.workspace.settings.models import ModelSettings


class Router:
    def __init__(
        self, settings: ModelSettings, variables: Callable[[], Mapping[str, str]], model: str | None
    ) -> None:
        self._settings = settings
        self._variables = variables
        self._model = model
        self._discovered: Listed | None = None

    def listed(self, purpose: Purpose = "main") -> Listed:
        settings = self._settings
        own = {"background": settings.background_model, "drafting": settings.drafting_model}
        for names, origin in (
            (own.get(purpose), f"from {purpose}_model"),
            (_names(self._model), "from --model"),
            (_names(self._variables().get("WORKBENCH_MODEL")), "from WORKBENCH_MODEL"),
            (settings.model, "from the settings"),
        ):
            if names:
                return Listed(names, origin)
        self._discovered = self._discovered or discover(self._variables())
        return self._discovered

    def targets(self, choice: ModelOptions, *, images: bool = False) -> list[Target]:
        """Never empty: raises ModelError instead."""
        picked = self._picked(choice)
        names = dict.fromkeys(picked or self.listed(choice.purpose).names)
        targets = [resolve(name, self._settings) for name in names]
        if picked and choice.by_agent:
            for target in targets:
                self._refuse_unless_allowed(target)
        needs = choice.needs | {"text"} | ({"image_input"} if images else set())
        if able := [target for target in targets if not target.lacks(needs)]:
            return able
        gaps = "; ".join(f"{t.name} lacks {', '.join(sorted(t.lacks(needs)))}" for t in targets)
        raise ModelError(
            f"No model can take this request: {gaps}. "
            "Choose another model, or correct `capabilities` under `models` in workbench.yaml."
        )

    def _picked(self, choice: ModelOptions) -> tuple[str, ...]:
        names = choice.model if isinstance(choice.model, tuple) else _names(choice.model)
        if not (provider := (choice.provider or "").strip()):
            return names
        if not names:
            return (self._model_of(provider, choice.purpose),)
        if provider in self._settings.models:
            provider = resolve(provider, self._settings).provider or provider
        return tuple(
            name
            if name in self._settings.models or name.startswith(f"{provider}/")
            else f"{provider}/{name}"
            for name in names
        )

    def _model_of(self, provider: str, purpose: Purpose) -> str:
        if provider in self._settings.models:
            return provider
        wanted = OLLAMA if provider == "ollama" else provider
        for name in (*self.listed(purpose).names, *self._settings.models, *BY_KEY.values(), LOCAL):
            if resolve(name, self._settings).provider == wanted:
                return name
        ollama = Ollama(ollama_address(self._variables()))
        if wanted == OLLAMA and (newest := ollama.newest_chat_model()):
            return f"ollama/{newest}"
        raise ModelError(f"No model of the provider {provider} is set up. Name the model too.")

    def _refuse_unless_allowed(self, target: Target) -> None:
        settings = self._settings
        if settings.allowed_models is None:
            # Any other `local/` name would have the agent download or open files of its choosing.
            if not target.local_name or target.name in (*settings.models, *self.listed().names):
                return
            raise ModelError(
                f"The agent may not pick {target.name}. To let it, give that model an alias under "
                "`models` in workbench.yaml."
            )
        for entry in settings.allowed_models:
            if resolve(entry, settings).options == target.options:
                return
            if fnmatchcase(target.name, entry) or fnmatchcase(target.label, entry):
                return
        raise ModelError(
            f"{target.name} is not in allowed_models. "
            f"Leave the model out, or pick from: {', '.join(settings.allowed_models) or '(none)'}"
        )


def _names(text: str | None) -> tuple[str, ...]:
    return tuple(name for part in (text or "").split(",") if (name := part.strip()))
