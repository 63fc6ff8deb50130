import os

import pytest

from planner.messages import Message, Request
from tests.models.wire import Wire
from workbench.models.gateway import Gateway
from workbench.models.target import ModelOptions
from workbench.workspace.settings.models import ModelSettings

PICTURE = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "YPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
)


def at(wire, **options):
    return {
        "model": "own",
        "models": {"own": {"model": "openai/x", "api_base": wire.url, **options}},
    }


class Asking(Gateway):
    def ask(self, text="Hello", choice=None, images=(), **request):
        return self.complete(
            Request([Message.user(text, images)], **request), choice or ModelOptions()
        )


@pytest.fixture(params=["whole", "streamed"])
def streaming(request):
    """Keyword arguments for `complete`, so that a test runs both ways."""
    return {"on_text": [].append} if request.param == "streamed" else {}


@pytest.fixture
def notices():
    return []


@pytest.fixture
def gateway(notices, monkeypatch, tmp_path):
    """Makes a gateway from settings. `dotenv` stands beside the environment, as .env does."""
    made = []

    def make(dotenv=None, flag=None, **settings):
        if "model" in settings:
            monkeypatch.delenv("WORKBENCH_MODEL", raising=False)
        made.append(
            Asking(
                ModelSettings(**settings),
                lambda: {**os.environ, **(dotenv or {})},
                model=flag,
                notify=notices.append,
                root=tmp_path,
            )
        )
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.fixture
def wire():
    server = Wire()
    yield server
    server.close()


@pytest.fixture
def own_cache(monkeypatch, tmp_path):
    """Converted models go here. The hub's cache stays where it was."""
    from workbench.models.hub import user_cache

    monkeypatch.setenv("HF_HOME", os.environ.get("HF_HOME", str(user_cache() / "huggingface")))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "workbench" / "models"


@pytest.fixture
def own_hub(monkeypatch, tmp_path, wire, own_cache):
    """`wire` as the hub, with an empty cache."""
    constants = pytest.importorskip("huggingface_hub.constants")
    template = wire.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", wire.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.delenv("HF_TOKEN", raising=False)
    return wire
